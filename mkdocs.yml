site_name: Apertura
theme: { name: readthedocs, highlightjs: false }
validation: { omitted_files: warn, unrecognized_links: warn, anchors: warn }
nav:
  - index.md
  - How to:
      - restore.md
      - scenes.md
      - psf.md
      - mtf.md
      - designs.md
      - hwang.md
      - begin-ferrie.md
      - training.md
  - Reference:
      - methods.md
      - speed.md
      - instruments.md
      - api.md
      - architecture.md
