from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="mmpretrain-ipe",
    version="0.1.0",
    description="Long-tailed image classification that a sentence can steer",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["mmpretrain_ipe*"]),
    install_requires=[
        "mmengine>=0.10.7,<0.11",
        "mmpretrain>=1.2,<1.3",
        "mmcv-lite>=2.2,<2.3",
        "torch>=2.6",
        "torchvision",
        "sentence-transformers>=5",
        "numpy",
        "onnx",
        "onnxruntime",
        "onnxscript",
        "open_clip_torch",
        "openai",
        "pillow",
        "scikit-learn",
        "scipy",
        "timm",
        "tqdm",
        "wrapt",
    ],
    extras_require={"test": ["pytest", "pytest-xdist"], "lint": ["mypy", "ruff"]},
    entry_points={"console_scripts": ["mmpretrain-ipe = mmpretrain_ipe.cli:main"]},
)
