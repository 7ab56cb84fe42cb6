"""Taking stripes out of a picture with FFTs. Plain NumPy: try `clarion run` on it."""

import numpy as np

rows, columns = np.mgrid[:120, :143]
clean = np.exp(-((rows - 50) ** 2 + (columns - 80) ** 2) / 400)
striped = clean + 0.5 * np.sin(2 * np.pi * (rows / 6 + columns / 11))

spectrum = np.fft.rfft2(striped)
frequencies = np.hypot(np.fft.fftfreq(120)[:, None], np.fft.rfftfreq(143))
spectrum *= 1 / (1 + (frequencies / 0.1) ** 8)
restored = np.fft.irfft2(spectrum, striped.shape)

for name, image in (("striped", striped), ("restored", restored)):
    errors = np.abs(image - clean)
    print(f"{name}: mean error {errors.mean():.6f}, 95% below {np.percentile(errors, 95):.6f}")
