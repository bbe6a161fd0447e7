# These build environments, which takes minutes. `make test-install` names the folder, so runs them.
collect_ignore = ["install"]
