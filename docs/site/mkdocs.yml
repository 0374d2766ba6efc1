# `make docs` builds the site. Its pages keep their paths in the checkout; hooks.py collects them.
site_name: el_keras
docs_dir: assets
site_dir: ../../build/site
strict: true
# With plain .html links and nothing from other hosts, the site opens from disk without a network.
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 3
extra_css: [manual.css]
hooks: [hooks.py]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences

plugins:
  - mkdocstrings:
      handlers:
        python:
          paths: [../..]
          options:
            docstring_style: numpy
            docstring_section_style: list
            inherited_members: true
            filters: ["!^_"]
            group_by_category: false
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Start: README.md
  - Guides:
      - docs/install.md
      - docs/own-data.md
      - docs/asking.md
      - docs/tables.md
      - docs/databases.md
      - docs/amounts.md
      - docs/texts.md
      - docs/scores.md
      - docs/labelling.md
      - docs/daily.md
      - docs/keras-layer.md
      - docs/extending.md
      - notebooks/README.md
  - How it works:
      - docs/learning.md
      - docs/method.md
      - docs/reproduction.md
      - docs/performance.md
      - docs/architecture.md
  - Reference:
      - docs/api.md
      - docs/reference/estimators.md
      - docs/reference/sources.md
      - docs/reference/losses.md
      - docs/reference/keras.md
      - docs/reference/plots.md
      - docs/reference/commands.md
      - docs/formats.md
      - docs/data.md
      - docs/changelog.md
not_in_nav: |
  docs/results/
  *.ipynb
