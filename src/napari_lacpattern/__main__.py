"""`python -m napari_lacpattern` is the `lacpattern` command."""

from napari_lacpattern.cli import main

raise SystemExit(main())
