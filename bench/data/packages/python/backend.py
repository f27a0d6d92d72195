"""A build backend that needs nothing, for an editable install of src/."""

import os
import zipfile


def build_editable(folder, config_settings=None, metadata_directory=None):
    files = {
        "price.pth": os.path.abspath("src"),
        "price-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: price\nVersion: 1\nRequires-Dist: fee\n",
        "price-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "price-1.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(os.path.join(folder, "price-1-py3-none-any.whl"), "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return "price-1-py3-none-any.whl"
