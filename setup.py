import re
from pathlib import Path

from setuptools import find_namespace_packages, setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).parent
PACKAGE = "mmpretrain_ipe"


class BuildWithConfigs(build_py):
    """Puts the configs and their index, which a checkout keeps beside the package, inside it."""

    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            for source in [*Path("configs").rglob("*.py"), Path("model-index.yml")]:
                target = Path(self.build_lib, PACKAGE, source)
                self.mkpath(str(target.parent))
                self.copy_file(str(source), str(target))


def read(name: str) -> str:
    return (ROOT / name).read_text(encoding="utf-8")


setup(
    name="mmpretrain-ipe",
    version=re.findall(r'^__version__ = "(.+)"', read(f"{PACKAGE}/__init__.py"), re.MULTILINE)[0],
    description="Long-tailed image classification that a sentence can steer",
    long_description=read("README.md"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_namespace_packages(include=[PACKAGE, f"{PACKAGE}.*"]),
    include_package_data=True,
    cmdclass={"build_py": BuildWithConfigs},
    install_requires=[
        "mmengine>=0.10.7,<0.11",
        "mmpretrain>=1.2,<1.3",
        "mmcv-lite>=2.2,<2.3",
        "torch>=2.6",
        "torchvision",
        "sentence-transformers>=5",
        "chardet>=7.8",
        "filelock",
        "huggingface_hub",
        "jinja2",
        "json_repair",
        "matplotlib",
        "numpy",
        "onnx",
        "onnxruntime",
        "onnxscript",
        "open_clip_torch>=3",
        "openai",
        "opencv-python",
        "pillow",
        "pillow-heif>=1",
        "python-calamine>=0.12",
        "pyyaml",
        "rapidfuzz",
        "safetensors",
        "scikit-learn",
        "scipy",
        "timm",
        "tqdm",
        "transformers",
        "wrapt",
    ],
    extras_require={
        "test": [
            "build",
            "openpyxl",
            "playwright",
            "pytest>=8.2",
            "pytest-xdist",
            "setuptools>=70.1",
        ],
        "lint": ["mypy", "ruff"],
    },
    entry_points={"console_scripts": ["mmpretrain-ipe = mmpretrain_ipe.cli:main"]},
)
