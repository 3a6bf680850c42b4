"""The images of ``test --show-dir``."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mmpretrain.engine import VisualizationHook
from mmpretrain.registry import HOOKS

from mmpretrain_ipe.fileio.outputs import check_output, writing
from mmpretrain_ipe.utils.processes import on_first


@HOOKS.register_module()
class GuardedVisualizationHook(VisualizationHook):
    """MMPretrain's ``VisualizationHook``, which replaces no image of the user's in ``out_dir``."""

    out_dir: str | None

    def before_test(self, runner: Any) -> None:
        """Refuse before the first image is scored."""
        folder, dataset = self.out_dir, runner.test_dataloader.dataset
        if folder is None:
            return

        def check() -> None:
            sources = [dataset.get_data_info(i).get("img_path") for i in range(len(dataset))]
            read = {Path(source).resolve() for source in sources if source}
            for index in range(0, len(sources), self.interval):
                # The base class's names: the image's, then the step, which is 0 in a test.
                path = Path(folder, f"{Path(sources[index] or str(index)).name}_0.png")
                check_output(path, read & {path.resolve()})

        on_first(check)

    def _draw_samples(self, *args: Any, **kwargs: Any) -> None:
        folder = self.out_dir
        if folder is None:
            return super()._draw_samples(*args, **kwargs)
        with TemporaryDirectory() as drafts:
            self.out_dir = drafts
            try:
                super()._draw_samples(*args, **kwargs)
            finally:
                self.out_dir = folder
            for draft in Path(drafts).iterdir():
                with writing(Path(folder, draft.name)) as partial:
                    partial.write_bytes(draft.read_bytes())
