"""Where the voxels lie: spacing, origin and orientation."""
