"""TensorFlow's ops for speech: `DecodeWav`, `AudioSpectrogram` and `Mfcc`."""

import io
import wave
from typing import Any

import numpy as np


def decode_wav(file: Any, channels: int = -1, samples: int = -1) -> tuple[np.ndarray, int]:
    """A 16-bit file's `[samples, channels]` from -1 to 1, and its sample rate. -1 keeps the file's own count."""
    with wave.open(io.BytesIO(np.asarray(file, object).item())) as sound:
        if sound.getsampwidth() != 2:
            raise ValueError("the WAV file must have 16-bit samples")
        levels = np.frombuffer(sound.readframes(sound.getnframes()), "<i2").reshape(-1, sound.getnchannels())
        rate = sound.getframerate()
    if channels >= 0:  # The last one is repeated.
        levels = levels[:, np.minimum(np.arange(channels), levels.shape[1] - 1)]
    if samples >= 0:
        levels = np.pad(levels[:samples], [(0, max(samples - len(levels), 0)), (0, 0)])
    return levels.astype("float32") / 2**15, rate


def spectrogram(audio: np.ndarray, window: int, stride: int, *, squared: bool) -> np.ndarray:
    """`[channels, frames, frequencies]`, with a periodic Hann window."""
    starts = np.arange(0, len(audio) - window + 1, stride)
    frames = audio.T[:, starts[:, np.newaxis] + np.arange(window)] * np.hanning(window + 1)[:-1]
    magnitudes = abs(np.fft.rfft(frames, 2 ** (window - 1).bit_length()))
    return (magnitudes**2 if squared else magnitudes).astype("float32")


def mfcc(power: np.ndarray, rate: Any, lowest: float, highest: float, filters: int, count: int) -> np.ndarray:
    """The first `count` cepstral coefficients of a squared spectrogram, from triangular filters on the mel scale."""

    def mel(hertz: Any) -> np.ndarray:
        return 1127 * np.log1p(hertz / 700)

    bins = np.arange(power.shape[-1])
    step = 0.5 * int(rate) / bins[-1]
    is_used = (bins >= int(1.5 + lowest / step)) & (bins <= int(highest / step))
    peaks, spacing = np.linspace(mel(lowest), mel(highest), filters + 2, retstep=True)
    weights = np.maximum(1 - abs(mel(bins * step)[:, np.newaxis] - peaks[1:-1]) / spacing, 0)
    energies = np.sqrt(power.astype("float64")) @ (weights * is_used[:, np.newaxis])
    cosines = np.cos(np.outer(np.arange(filters) + 0.5, np.arange(count)) * np.pi / filters)
    return (np.log(np.maximum(energies, 1e-12)) @ cosines * np.sqrt(2 / filters)).astype("float32")
