"""The notebook again, with each agent cell replaced by its plain form, and each `%%check` by its parts."""

import copy
from dataclasses import replace

from nbformat import NotebookNode, v4

from agentnb.cell.source import paragraphs
from agentnb.cell.step_comment import without_step_comment
from agentnb.cli.export.contents import Contents, StepCell, Warn
from agentnb.cli.export.forms import Form, forms_of
from agentnb.cli.export.magics import without_ours
from agentnb.cli.export.own_code import plain_checks
from agentnb.cli.export.steps import all_helpers_for, verification
from agentnb.steps.plain import applying_lines, plain_cell
from agentnb.steps.scope import Body, called_once


def plain_notebook(contents: Contents, warn: Warn) -> NotebookNode:
    node, cells, forms = copy.deepcopy(contents.notebook.node), [], forms_of(contents, warn)
    dropped = {*contents.notebook.agent_cells, *(copy for form in forms.values() for copy in form.dropped)}
    applying = {form.applied_at: applying_lines(form.plain) for form in forms.values()}
    for position, cell in enumerate(node.cells):
        if step := contents.steps.get(position):
            cells.append(v4.new_code_cell(_cell_of(step, forms[position])))
            cells[-1].metadata = cell.metadata  # an editor's own, which `new_code_cell` might refuse
        elif position in contents.questions:
            cells.append(v4.new_code_cell(contents.questions[position]))
        elif cell.cell_type != "code":
            cells.append(cell)
        elif position not in dropped:
            source = without_ours(without_step_comment(cell.source), applying.get(position, ""))
            # Checks get a cell of their own, so that the code's last expression still shows.
            ahead, checks = plain_checks(position, contents) if position in contents.suites else ("", "")
            cell.update(source=source.strip("\n"), outputs=[], execution_count=None)
            cells += [v4.new_code_cell(ahead)] if ahead else []
            cells += [cell] if source.strip() else []
            cells += [v4.new_code_cell(checks)] if checks else []
    for number, cell in enumerate(cells, 1):
        cell.id = f"cell-{number}"  # the same export twice gives the same file
    node.update(cells=cells, nbformat_minor=max(node.nbformat_minor, 5))
    node.metadata.pop("widgets", None)
    return node


def _cell_of(step: StepCell, form: Form) -> str:
    cell = plain_cell(replace(form.plain, deferred=form.applied_at is not None), step.entry.task)
    if not step.verifiers:
        return cell
    document = step.entry.outputs[0]
    code = paragraphs(*all_helpers_for(verification(step)), f"{document} = {verification(step)}")
    return paragraphs(cell, called_once("_agent_verify", Body(code, [document]), [document], [document]))
