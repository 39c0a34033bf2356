"""Writes this folder's .npy files with NumPy itself: python make.py"""

from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
MATRIX = np.array([[1, -2, 3], [4, 5, -6]])

for name in ("f2", "f4", "f8", "i1", "i2", "i4", "i8"):
    np.save(HERE / f"matrix-{name}.npy", MATRIX.astype(name))
np.save(HERE / "matrix-big-endian.npy", MATRIX.astype(">f8"))
np.save(HERE / "matrix-fortran.npy", np.asfortranarray(MATRIX.astype("f8")))
with open(HERE / "matrix-version-2.npy", "wb") as file:
    np.lib.format.write_array(file, MATRIX.astype("f8"), version=(2, 0))
np.save(HERE / "images.npy", np.arange(200, 224, dtype="u1").reshape(2, 3, 4))
np.save(HERE / "images-fortran.npy", np.asfortranarray(np.load(HERE / "images.npy")))
np.save(HERE / "vector.npy", np.array([1.0, 0.0, 1.0]))
np.save(HERE / "vector-bool.npy", np.array([True, False, True]))
np.save(HERE / "bad-complex.npy", MATRIX.astype("c8"))
np.save(HERE / "bad-empty.npy", np.zeros((0, 3)))
np.save(HERE / "bad-strings.npy", np.array(["a", "b"]))
np.save(HERE / "bad-records.npy", np.zeros(2, dtype=[("a", "f8")]))
np.savez(HERE / "one.npz", MATRIX)
np.savez_compressed(HERE / "two.npz", A=MATRIX.astype("f4"), mu=np.ones(3))
np.savez(
    HERE / "bad-sparse.npz", data=[1.0], indices=[0], indptr=[0, 1], shape=[1, 1], format="csr"
)
