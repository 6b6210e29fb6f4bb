"""The built-in studies: the TOML files in this folder."""

from pathlib import Path


def preset_files() -> dict[str, Path]:
    return {
        path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"), key=lambda path: path.stem)
    }
