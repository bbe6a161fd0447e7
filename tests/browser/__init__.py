"""The card in real JupyterLab, and reports in Chromium. The tests share one browser."""
