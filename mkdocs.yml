site_name: jaxgames
site_description: Equilibria of imperfect-information games in JAX, thousands at a time
strict: true
theme:
  name: readthedocs
  highlightjs: true

nav:
  - Getting started: index.md
  - A study, from rules to figure: tutorial.md
  - Games:
      - Games, and writing your own: games.md
      - Poker: poker.md
      - Dark hex and phantom tic-tac-toe: phantom.md
      - Node locking: locking.md
      - File formats and limits: files.md
  - Solvers:
      - Choosing a solver: solvers.md
      - Fictitious play and regularized dynamics: dynamics.md
      - Exact answers and populations: exact.md
      - General-sum games: general-sum.md
      - Subgames: subgames.md
      - Learning from play: learning.md
  - Using them:
      - Batches and your own JAX code: batching.md
      - Which path runs: paths.md
      - The resident GPU kernel: resident.md
      - Counting a GPU's work: dry-run.md
      - Differentiating: differentiating.md
      - Records and tables: recording.md
      - Long runs: long-runs.md
      - Pictures: pictures.md
      - The command line: command-line.md
      - Coming from OpenSpiel: openspiel.md
  - Results:
      - Benchmark: benchmark.md
      - Experiments: results.md
  - Architecture, and adding a solver: architecture.md
  - Add a game form: forms.md
  - API reference: reference.md

validation:
  anchors: warn
  omitted_files: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            show_root_heading: true
            show_source: false
            show_signature_annotations: false
            members_order: source
