project:
  type: website

execute:
  enabled: false  # pages show the outputs that are stored in the notebooks

filters: [readme.lua]

format:
  html:
    # The default theme and MathML need no other host, so the site works offline.
    theme: [default, styles.scss]
    html-math-method: mathml
    highlight-style: a11y
    include-after-body: [search.html, tables.html]
    toc: true
    toc-depth: 3
    code-overflow: scroll
    grid:
      sidebar-width: 280px
      body-width: 960px
      margin-width: 190px

website:
  favicon: favicon.svg
  page-navigation: true
  sidebar:
    style: docked
    search: true
    collapse-level: 1

metadata-files: [nbdev.yml, sidebar.yml]
