"""Reduces a photo's colours with Manhattan k-means, and models them with a Gaussian mixture."""

import time
from typing import Any

import numpy as np
from sklearn.datasets import load_sample_image

import fastcluster_jit as fcj


def fit_twice(model: Any, pixels: np.ndarray) -> None:
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        model.fit(pixels)
        seconds.append(time.perf_counter() - start)
    print(f"  {model.n_iter_} iterations in {seconds[1]:.3f} s ({seconds[0]:.1f} s the first time, with compiling)")


def list_colours(colours: np.ndarray, shares: np.ndarray) -> None:
    for at in np.argsort(-shares)[:5]:
        print(f"  #{bytes(np.rint(colours[at]).astype(np.uint8)).hex()}  {shares[at]:.1%} of the pixels")


def main() -> None:
    # The photo is by danielbuechele, under CC BY 2.0, and ships with scikit-learn.
    pixels = load_sample_image("china.jpg").reshape(-1, 3).astype(np.float32)
    print(f"china.jpg: {len(pixels):,} pixels\n\nManhattan k-means, 64 colours", flush=True)
    kmeans = fcj.KMeans(64, metric="manhattan", random_state=0)
    fit_twice(kmeans, pixels)
    print(f"  mean error {kmeans.inertia_ / pixels.size:.2f} of 255 per channel")
    list_colours(kmeans.cluster_centers_, kmeans.cluster_sizes_ / len(pixels))

    print("\nGaussian mixture, 8 full covariances", flush=True)
    mixture = fcj.GaussianMixture(8, random_state=0)
    fit_twice(mixture, pixels)
    print(f"  mean log-likelihood {mixture.score(pixels):.3f}, BIC {mixture.bic(pixels):,.0f}")
    list_colours(mixture.means_, mixture.weights_)


if __name__ == "__main__":
    main()
