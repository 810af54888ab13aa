"""Each line of code is run, and the traceback that the installed libraries give must be explained."""

import traceback

import pytest

from preflight.logs.reader import explain

SET_UP = """
import collections, glob, io, json, os, pathlib, pickle, h5py, numpy as np, torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader
net, image, label = nn.Conv2d(1, 2, 3, padding=1), torch.rand(2, 1, 8, 8), torch.zeros(2, 8, 8).long()
out = net(image)
"""

FAULTS = {
    "torch": [
        ("channel-count", "net(image.repeat(1, 3, 1, 1))"),
        ("channel-count", "nn.BatchNorm2d(4)(image)"),
        ("input-rank", "net(image[None])"),
        ("input-rank", "nn.BatchNorm3d(1)(image)"),
        ("input-rank", "F.interpolate(image, size=(4, 4, 4))"),
        ("awkward-dtype", "net(image.double())"),
        ("input-dtype", "net(image.byte())"),
        ("input-dtype", "nn.Linear(8, 2)(image.double())"),
        ("batch-of-one", "nn.BatchNorm1d(3)(torch.ones(1, 3))"),
        ("input-too-small", "nn.Conv2d(1, 1, 9)(image)"),
        ("input-too-small", "F.max_pool2d(image, 16)"),
        ("input-too-small", "nn.InstanceNorm2d(1)(image[..., :1, :1])"),
        ("patch-does-not-fit", "torch.cat([image, image[..., 1:]], 1)"),
        ("sizes-differ", "image + image[..., 1:]"),
        ("sizes-in-loss", "dice = out * label[..., 1:]"),
        ("linear-size", "nn.Linear(9, 2)(image)"),
        ("reshape-size", "image.view(3, -1)"),
        ("view-not-contiguous", "out.transpose(1, 2).view(-1)"),
        ("not-a-tensor", "net([image])"),
        ("not-a-tensor", "F.cross_entropy([out], label)"),
        ("tensor-to-numpy", "out.numpy()"),
        ("wrapped-network", "nn.DataParallel(net).weight"),
        ("no-parameters", "torch.optim.SGD([], 0.1)"),
        ("label-has-channel", "F.cross_entropy(out, label[:, None])"),
        ("label-has-channel", "F.cross_entropy(out, label[:, 1:])"),
        ("label-dtype", "F.cross_entropy(out, label.float())"),
        ("label-dtype", "F.one_hot(label.float())"),
        ("label-not-float", "F.binary_cross_entropy_with_logits(out[:, 0], label)"),
        ("label-out-of-range", "F.one_hot(label - 1, 2)"),
        ("output-and-label-differ", "F.binary_cross_entropy_with_logits(out, image)"),
        ("output-and-label-differ", "F.binary_cross_entropy(out.sigmoid(), image)"),
        ("batch-sizes-differ", "F.cross_entropy(torch.ones(3, 2), label[:, 0, 0])"),
        ("bce-input", "F.binary_cross_entropy(image * torch.nan, image)"),
        ("bce-target", "F.binary_cross_entropy(image, image + 254)"),
        ("class-weights", "F.cross_entropy(out, label, torch.ones(3))"),
        ("loss-not-scalar", "out.backward()"),
        ("loss-detached", "out.argmax(1).float().mean().backward()"),
        ("backward-twice", "out.sum().backward(); out.sum().backward()"),
        ("changed-in-place", "out.sigmoid().add_(1).sum().backward()"),
        ("kernel-index", "nn.Embedding(2, 2)(label + 2)"),
        ("array-rank", "image.permute(0, 2, 1)"),
        ("shape-unpacked", "height, width = image.shape"),
        ("assertion-on-shape", "assert out.shape == label.shape"),
        ("collate-type", "list(DataLoader([None]))"),
        ("dataset-empty", "DataLoader([], shuffle=True)"),
        ("loader-empty", "1.0 / len(DataLoader([1], 2, drop_last=True))"),
        ("nothing-collected", "torch.stack([])"),
        ("nothing-collected", "np.concatenate([])"),
        ("file-list-short", "glob.glob('*.nii')[0]"),
        ("crop-range-empty", "np.random.randint(0, 8 - 8)"),
        ("checkpoint-prefix", "net.load_state_dict(nn.DataParallel(net).state_dict())"),
        ("checkpoint-wrapped", "net.load_state_dict({'epoch': 1, 'model': net.state_dict()})"),
        ("checkpoint-sizes", "net.load_state_dict(nn.Conv2d(1, 3, 3).state_dict())"),
        ("checkpoint-keys", "net.load_state_dict(nn.BatchNorm2d(2).state_dict())"),
        ("checkpoint-is-weights", "net.state_dict().eval()"),
        ("checkpoint-entry", "checkpoint = net.state_dict(); checkpoint['model']"),
        ("checkpoint-folder", "torch.save(image, 'runs/best.pt')"),
        ("checkpoint-missing", "torch.load('best.pt')"),
        ("checkpoint-not-torch", "open('a.pt', 'w').close(); torch.load('a.pt', weights_only=False)"),
        ("checkpoint-not-torch", "open('a.pt', 'w').close(); torch.load('a.pt')"),
        ("checkpoint-not-torch", "pathlib.Path('a.pt').write_text('version https://git-lfs'); torch.load('a.pt')"),
        ("weights-only", "torch.save(np.float32(1), 'a.pt'); torch.load('a.pt')"),
        ("launcher-missing", "torch.distributed.get_rank()"),
        ("variable-missing", "os.environ['NO_SUCH_ROOT']"),
        ("iterator-next", "iter(DataLoader([1])).next()"),
        ("scheduler-verbose", "torch.optim.lr_scheduler.StepLR(None, 1, verbose=True)"),
        ("module-moved", "import torch._six"),
        ("numpy-name-removed", "np.int"),
        ("name-removed", "collections.Iterable"),
        ("h5py-value", "h5py.File(io.BytesIO(), 'w').create_dataset('a', data=[1]).value"),
        ("backslash-in-key", "np.savez('w', a=1); np.load('w.npz')['block\\\\kernel']"),
        ("backslash-in-string", "compile('\"C:\\\\Users\"', 'train.py', 'exec')"),
        ("text-encoding", "'Jäger'.encode().decode('ascii')"),
        ("json-number", "json.dumps(np.float32(1))"),
        ("path-missing", "os.listdir('data/train')"),
        ("folder-not-walked", "next(os.walk('data'))"),
        ("option-not-given", "import argparse; args = argparse.Namespace(root=None); 'data/' + args.root"),
        ("assertion-on-path", "assert os.path.isdir('data')"),
        ("assertion-on-count", "assert len(glob.glob('*.nii')) > 0"),
    ],
    "monai": [
        ("path-missing", "monai.transforms.LoadImage()('case_1')"),
        ("file-missing", "monai.transforms.LoadImage()('case_1.nii.gz')"),
        ("monai-transform-removed", "from monai.transforms import AddChanneld"),
        ("monai-argument-removed", "monai.networks.nets.UNet(dimensions=3)"),
        ("monai-argument-removed", "monai.transforms.AsDiscrete(to_onehot=True)"),
        ("transform-key", "monai.transforms.Compose([monai.transforms.ToTensord('label')])({'seg': 1})"),
        ("channel-unknown", "monai.transforms.EnsureChannelFirst()(image)"),
        ("transform-axes", "monai.transforms.Compose([monai.transforms.SpatialPad((9, 9, 9))])(label)"),
        ("transform-axes", "monai.inferers.sliding_window_inference(image, (4, 4, 4), 1, net)"),
        ("label-lacks-channel", "monai.losses.DiceLoss(to_onehot_y=True)(out, label)"),
        ("label-lacks-channel", "monai.losses.DiceCELoss()(out, label)"),
        ("output-and-label-differ", "monai.losses.DiceLoss()(out, image)"),
    ],
    "torchio": [
        ("dataset-empty", "torchio.SubjectsDataset([])"),
        ("path-missing", "torchio.ScalarImage('case_1').load()"),
        (
            "grids-differ",
            "torchio.Subject({n: torchio.LabelMap(tensor=t) for n, t in dict(a=image, b=out.detach()).items()}).shape",
        ),
        ("array-rank", "torchio.ScalarImage(tensor=label)"),
    ],
    "sklearn.model_selection": [("dataset-empty", "sklearn.model_selection.train_test_split([], test_size=0.2)")],
    "sklearn.metrics": [
        ("metric-input", "sklearn.metrics.f1_score([0, 1], [0.2, 0.7])"),
        ("metric-nan", "sklearn.metrics.roc_auc_score([0, 1], [0.2, np.nan])"),
    ],
    "PIL.Image": [("pillow-fill", "PIL.Image.new('L', (4, 4)).rotate(9, fillcolor=(0, 0, 0))")],
    "cv2": [
        ("opencv-read-nothing", "cv2.resize(cv2.imread('a.png'), (4, 4))"),
        ("opencv-read-nothing", "cv2.imread('a.png').astype('f4')"),
        ("opencv-none", "cv2.imread('a.png')[..., None]"),
        ("opencv-refuses", "cv2.cvtColor(np.ones((4, 4), 'u1'), cv2.COLOR_BGR2GRAY)"),
    ],
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("package", "symptom", "code"), [(p, *fault) for p in FAULTS for fault in FAULTS[p]])
def test_a_real_fault_is_explained_at_the_users_line(tmp_path, monkeypatch, package, symptom, code):
    pytest.importorskip("torch")
    pytest.importorskip(package)
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "train.py"
    script.write_text(f"{SET_UP}import {package}\n{code}\n", encoding="utf-8")
    with pytest.raises(Exception) as raised:
        exec(compile(script.read_bytes(), script, "exec"), {})
    log = "".join(traceback.format_exception(raised.value))
    event = explain(log)
    assert event.symptom == symptom, log
    assert "train.py:" in event.own_frame
