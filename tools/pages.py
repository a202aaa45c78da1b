"""The nbdev processor that turns a notebook into a page of the site. Nothing is run: pages show stored outputs."""

import ast
import re
from functools import cache
from pathlib import Path
from textwrap import fill

from fastcore.nbio import mk_cell
from nbdev.config import get_config
from nbdev.process import Processor

from tools.timings import running_time

ROOT = Path(__file__).parents[1]
NBS = ROOT / "nbs"
REFERENCE = "reference.ipynb"
IMPORTS = "#| code-fold: true\n#| code-summary: Imports\n"
FACTS = '{.page-facts .content-visible when-format="html"}'  # the report is also a PDF
SHOW_DOC = re.compile(r"show_doc\(br\.(\w+)\)")
# Code blocks and links stay as they are; the last branch is a name in backticks.
NAME = re.compile(r"```.*?```|\[[^\]\n]*\]\([^)]*\)|^#[^\n]*|`(?:br\.)?(\w+)`|`[^`\n]*`", re.DOTALL | re.MULTILINE)


def notebooks():
    "Every notebook's path from `nbs/`."
    found = (path.relative_to(NBS) for path in NBS.rglob("*.ipynb"))
    return sorted(path.as_posix() for path in found if not any(part.startswith(".") for part in path.parts))


@cache
def homes():
    "The module of each public name."
    tree = ast.parse((ROOT / "benford_research" / "__init__.py").read_text(encoding="utf-8"))
    table = next(node for node in tree.body if isinstance(node, ast.Assign) and node.targets[0].id == "_HOMES")
    return {name: module.replace(".", "/") for name, module in ast.literal_eval(table.value).items()}


def cell_text(text):
    "A comment as Markdown, in which only backticks have a meaning."
    return re.sub(r"(`[^`]*`)|[*|<]", lambda match: match.group(1) or "\\" + match.group(), " ".join(text.split()))


def parameters(node, lines):
    "A table of a function's parameters, from the comment that follows each."

    def comment(line):
        return cell_text(lines[line - 1].partition("  # ")[2])

    def code(expression):
        return f"`{ast.unparse(expression)}`".replace("'", '"') if expression else ""

    args = node.args
    positional = args.posonlyargs + args.args
    defaults = [None] * (len(positional) - len(args.defaults)) + args.defaults + args.kw_defaults
    rows = [
        f"| `{arg.arg}` | {code(default)} | {comment(max(arg.end_lineno, (default or arg).end_lineno))} |"
        for arg, default in zip(positional + args.kwonlyargs, defaults, strict=True)
        if arg.arg != "self"
    ]
    if args.kwarg:
        rows.append(f"| `**{args.kwarg.arg}` | | {comment(args.kwarg.end_lineno)} |")
    table = ["| Parameter | Default | Meaning |", "|---|---|---|", *rows, ""] if rows else []
    returns = node.returns and node.returns.lineno > node.lineno and comment(node.returns.end_lineno)
    return "\n".join(table + ([f"Returns: {returns}.", ""] if returns else []))


def signature(name, node):
    "A call's shape without annotations, which the source shows."
    args = ast.parse(ast.unparse(node)).body[0].args
    args.args = [arg for arg in args.args if arg.arg != "self"]
    for arg in ast.walk(args):
        if isinstance(arg, ast.arg):
            arg.annotation = None
    return f"`{name}({ast.unparse(args)})`".replace("'", '"')


def documentation(name):
    "Markdown for a public name: its call, its summary and its parameters, and the same for documented methods."
    source = (ROOT / "benford_research" / f"{homes()[name]}.py").read_text(encoding="utf-8")
    node = next(node for node in ast.parse(source).body if getattr(node, "name", None) == name)
    lines, is_class = source.splitlines(), isinstance(node, ast.ClassDef)
    methods = {item.name: item for item in node.body if isinstance(item, ast.FunctionDef)} if is_class else {}
    call = methods.get("__init__") if is_class else node
    parts = [signature(f"br.{name}", call) if call else f"`br.{name}`", ast.get_docstring(node) or ""]
    parts += [parameters(call, lines)] if call else []
    for method, item in methods.items():
        is_event = method.startswith(("before_", "after_"))
        if (method == "__call__" or method[0] != "_") and not is_event and (summary := ast.get_docstring(item)):
            parts += [f"{signature(f'.{method}', item)}: {summary}", parameters(item, lines)]
    return "\n\n".join(parts)


class Page(Processor):
    "What the site changes in a notebook."

    def begin(self):
        self.name = Path(self.nb.path_).resolve().relative_to(NBS.resolve()).as_posix()
        self.top = "../" * self.name.count("/")
        self.has_code = any(cell.cell_type == "code" for cell in self.nb.cells)
        self.exports = any("default_exp" in cell.directives_ for cell in self.nb.cells)
        # nbdev drops the title's cell, so any text that follows the summary needs a cell of its own.
        self.nb.cells[:1] = [mk_cell(text, "markdown") for text in opening(self.nb.cells[0].source) if text]
        for index, cell in enumerate(self.nb.cells):
            cell.idx_ = index

    def link(self, match):
        name = match.group(1)
        # A plain word such as `audit` may as well be a command or a variable.
        is_clear = name and (match.group().startswith("`br.") or not name.isalpha() or name[0].isupper())
        if not is_clear or name not in homes() or self.name in (REFERENCE, f"{homes()[name]}.ipynb"):
            return match.group()
        return f"[{match.group()}]({self.top}{REFERENCE}#{name.lower()})"

    def cell(self, cell):
        if cell.cell_type == "markdown" and cell.idx_ > 0:  # the summary is plain text in search results
            cell.source = NAME.sub(self.link, cell.source)
        if cell.cell_type != "code":
            return
        for output in cell.get("outputs", []):
            fit_output(output)
        body = re.sub(r"^#\|.*\n?|^# isort: split\n", "", cell.source, flags=re.MULTILINE)
        cell.source = cell.source.replace("# isort: split\n", "")
        if "default_exp" in cell.directives_ or not body.strip():
            cell.source = None
        elif shown := SHOW_DOC.fullmatch(body.strip()):
            name = shown.group(1)
            text = f"{documentation(name)}\n\nExplained in [its notebook]({self.top}{homes()[name]}.ipynb)."
            self.nb.cells[cell.idx_] = mk_cell(text, "markdown")
        elif body.startswith("%%bash"):
            cell.source = body.removeprefix("%%bash").strip()
        elif is_imports(body) and not self.name.startswith(("guides/", "index.")):
            self.fold_imports(cell, body)
        elif cell.directives_.keys() & {"export", "exporti"}:
            cell.source = f"#| classes: exported\n{cell.source}"

    def fold_imports(self, cell, body):
        previous = self.nb.cells[cell.idx_ - 1]
        if (previous.source or "").startswith(IMPORTS):
            body, previous.source = f"{previous.source.removeprefix(IMPORTS)}\n\n# For the examples\n{body}", None
        cell.source = IMPORTS + body

    def end(self):
        cells = []
        for cell in self.nb.cells:
            cells.append(cell)
            if "export" in getattr(cell, "directives_", {}) and cell.source:
                names = re.findall(r"^(?:def|class) (\w+)", cell.source, flags=re.MULTILINE)
                cells += [self.folded(name) for name in names if name in homes()]
        if self.has_code and self.name != "index.ipynb":
            cells.insert(1, mk_cell(f"::: {FACTS}\n{self.facts()}\n:::", "markdown"))
        self.nb.cells = cells

    def folded(self, name):
        head = f'::: {{.callout-note collapse="true" icon="false" title="Parameters of `br.{name}`"}}'
        return mk_cell(f"{head}\n{documentation(name)}\n:::", "markdown")

    def facts(self):
        config, path = get_config(ROOT), f"nbs/{self.name}"
        source = f"[`{path}`]({config.git_url}/blob/{config.branch}/{path})" if config.git_url else f"`{path}`"
        legend = " Cells with a blue bar are the package's source." if self.exports else ""
        return f"{source}. {running_time(self.name)}{legend}"


def wrapped(text):
    "`text` with its long lines folded. The package's own tables are narrower than this, and stay as they are."
    lines = "".join(text).split("\n")
    return "\n".join(fill(line, 120, subsequent_indent="    ") if len(line.rstrip()) > 120 else line for line in lines)


def fit_output(output):
    data = output.get("data", {})
    for holder, key in (output, "text"), (data, "text/plain"):
        if key in holder:
            holder[key] = wrapped(holder[key])
    if "text/html" in data:
        data["text/markdown"] = raw_html("".join(data.pop("text/html")))


def raw_html(html):
    "An HTML output as Markdown, since Quarto loads two scripts from a CDN for any output of the type HTML."
    html = re.sub(r'<table id="[^"]*"', '<table class="dataframe"', html)  # Quarto would number a table with an id
    # It also drops a table's style sheet, so each cell takes its rule with it.
    for selectors, rule in re.findall(r"^(#T_.*) \{\n([^}]*)\}", html, flags=re.MULTILINE):
        for cell_id in re.findall(r"#(\w+)", selectors):
            html = html.replace(f'id="{cell_id}"', f'style="{" ".join(rule.split())}"')
    return f"```{{=html}}\n{html}\n```"


def is_imports(source):
    try:
        return all(isinstance(node, ast.Import | ast.ImportFrom) for node in ast.parse(source).body)
    except SyntaxError:  # a cell with a magic
        return False


def opening(source):
    "A first cell as its title with the summary on one line, and the rest."
    title, summary, rest = re.fullmatch(r"(.*)\n*((?:>.*\n?)*)((?s:.*))", source.strip()).groups()
    summary = " ".join(line.lstrip("> ") for line in summary.splitlines())
    return f"{title}\n\n> {summary}" if summary else title, rest.strip()
