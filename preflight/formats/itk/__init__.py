"""The formats that training reads with SimpleITK: NRRD, MetaImage and GIPL."""
