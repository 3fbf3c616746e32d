"""The network benchmark reads CelebA's published layout."""

import pytest

pytest.importorskip("torch")
Image = pytest.importorskip("PIL.Image")


def test_celeba_from_a_folder(tmp_path):
    from benchmarks.images import load_celeba

    (tmp_path / "img_align_celeba").mkdir()
    names = [f"{k:06}.jpg" for k in range(5)]
    for k, name in enumerate(names):
        Image.new("RGB", (178, 218), (50 * k,) * 3).save(tmp_path / "img_align_celeba" / name)
    attributes = [f"{name} -1 {(-1) ** k:2}  1" for k, name in enumerate(names)]
    header = ["5", "Arched_Eyebrows Attractive Bald "]
    (tmp_path / "list_attr_celeba.txt").write_text("\n".join(header + attributes) + "\n")
    parts = [f"{name} {part}" for name, part in zip(names, [0, 0, 1, 2, 2], strict=True)]
    (tmp_path / "list_eval_partition.txt").write_text("\n".join(parts))

    train, test = load_celeba(tmp_path)
    assert train.tensors[0].shape == (2, 3, 64, 64)
    assert (train.tensors[1].tolist(), test.tensors[1].tolist()) == ([1, 0], [0, 1])
    assert test.tensors[0][:, 0, 0, 0].tolist() == [150, 200]
