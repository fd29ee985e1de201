"""The LiteRT models in Google's MediaPipe wheel."""

import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

from . import ROOT

FOLDER = ROOT / "build/mediapipe"
# The wheel's one other model has operators of MediaPipe's own, and no stock interpreter runs it.
NAMES = [
    "face_detection_full_range_sparse",
    "face_detection_short_range",
    "face_landmark",
    "hand_landmark_full",
    "hand_landmark_lite",
    "hand_recrop",
    "iris_landmark",
    "palm_detection_full",
    "palm_detection_lite",
    "pose_detection",
    "pose_landmark_full",
    "selfie_segmentation",
    "selfie_segmentation_landscape",
]


def read(name: str) -> bytes:
    if not any(FOLDER.glob("*.whl")):
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        command += ["--python-version=3.11", "--platform=manylinux_2_28_x86_64"]
        subprocess.run([*command, f"--dest={FOLDER}", "mediapipe==0.10.21"], check=True)
    with ZipFile(next(FOLDER.glob("*.whl"))) as wheel:
        return wheel.read(next(n for n in wheel.namelist() if Path(n).name == f"{name}.tflite"))
