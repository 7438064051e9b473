"""A notebook, executed from top to bottom."""

from support import require_module, sentences, write

CELLS = {
    "start": "import lmduel._util.notebook\nlmduel._util.notebook._PAUSE = 0",
    "run": "run = lmduel.run('t.txt', models=['kn', 'kn+jm'])\nrun",
    "plot": "run.plot('cost')",
    "model": "model = lmduel.export(run, 'kn+jm')\nmodel",
    "score": "model.score(['b0 d0'])",
    "curve": "lmduel.learning_curve('t.txt', models=['kn'], points=2)",
}


def test_a_notebook_shows_html_figures_and_progress():
    nbclient, nbformat = require_module("nbclient"), require_module("nbformat")
    write("t.txt", sentences(400))
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS.values())))
    messages = []

    class Client(nbclient.NotebookClient):
        def process_message(self, message, *arguments):
            messages.append(str(message["content"].get("data")))
            return super().process_message(message, *arguments)

    Client(notebook).execute()
    shown = {
        name: cell.outputs[-1].data
        for name, cell in zip(CELLS, notebook.cells, strict=True)
        if cell.outputs
    }
    assert "is best on validation" in shown["run"]["text/html"]
    assert "image/png" in shown["plot"]
    assert "kn + jm" in shown["model"]["text/html"]
    assert "perplexity" in shown["score"]["text/html"] and "<table" in shown["curve"]["text/html"]
    assert any("<progress" in message for message in messages)
    assert "<progress" not in str(notebook)
