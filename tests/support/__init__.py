"""What several test modules share."""

import os

# Tests read English in any locale. This package is imported before the first message is.
os.environ["ASC_NOTEBOOK_LANG"] = "en"
