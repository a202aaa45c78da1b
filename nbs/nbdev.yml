project:
  output-dir: _docs

website:
  title: "benford_research"
  site-url: "/"
  description: "Benford weight regularization and PatchMix, and an honest test of whether they help on your data"
  repo-branch: main
  repo-url: ""

format-links:
  - html
  - format: commonmark
    text: Markdown
