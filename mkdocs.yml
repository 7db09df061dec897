site_name: ppl_topics
site_description: Topic models as Pyro programs, with inference as a separate choice
site_dir: build/site
hooks: [scripts/site_hooks.py]
watch: [README.md, ppl_topics]

theme:
  name: material
  font: false  # it would be fetched from another site
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight, toc.follow]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: white}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: black}
extra_css: [docs/site.css]

validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}
not_in_nav: /docs/benchmarks/*

markdown_extensions:
  - attr_list
  - pymdownx.highlight: {pygments_lang_class: true}
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search:
      separator: '[\s\-.,()=]+'
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: {returns_multiple_items: false}
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            line_length: 100
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Home: README.md
  - Start here:
      - docs/lda.md
      - docs/terms.md
      - docs/models.md
      - docs/command-line.md
      - docs/other-libraries.md
      - notebooks/README.md
  - Your documents:
      - docs/corpus.md
      - docs/text.md
      - docs/files.md
  - Your results:
      - docs/results.md
      - docs/report.md
      - docs/curation.md
      - docs/effects.md
      - docs/diagnostics.md
      - docs/compare.md
      - docs/saving.md
  - Models:
      - docs/structured-models.md
      - docs/supervised.md
      - docs/contextual.md
      - docs/anchors.md
      - docs/deep-models.md
      - docs/taxonomies.md
      - docs/graphlda.md
  - Your own models:
      - docs/own-models.md
      - docs/inference.md
      - docs/derived-sampler.md
      - docs/own-kernels.md
  - Large jobs:
      - docs/long-fits.md
      - docs/stores.md
      - docs/scale.md
  - More:
      - docs/scikit-learn.md
      - docs/arviz.md
      - docs/reference.md
      - docs/benchmarks.md
      - docs/contributing.md
      - Changelog: CHANGELOG.md
