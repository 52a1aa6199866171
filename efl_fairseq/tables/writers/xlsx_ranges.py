"""Fits a sheet's ranges to the added columns: its filter, tables, names and drop-down lists.

Sorting a range moves only the cells inside it. So one that holds the texts must take in the added
columns, or it would part the rows from their labels. If other cells lie between, it would scatter
them instead, and the workbook is refused. A range that does not hold the texts stays as it is.
"""

import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from xml.sax.saxutils import escape

from lxml import etree
from openpyxl.utils import absolute_coordinate, get_column_letter

from efl_fairseq.errors import UserError, listed
from efl_fairseq.tables import xlsx
from efl_fairseq.tables.writers.xlsx_cells import put
from efl_fairseq.tables.writers.xlsx_package import Area, Package, Sheet, child
from efl_fairseq.tables.xlsx import NAMESPACE, Element

CLASSES_SHEET = "efl classes"
# What Excel allows a table's column to be called.
_TABLE_NAME = re.compile(r"(?!.*_x[0-9A-Fa-f]{4})[^\x00-\x1f\ud800-\udfff\ufffe\uffff]{1,255}")
# What a drop-down list can hold in itself. Any other needs a sheet for its items.
_SHORT_LIST = re.compile(r"(?=.{1,255}$)\w[\w ./&()'-]*(,\w[\w ./&()'-]*)*")
_BEFORE_VALIDATIONS = {
    *("sheetData", "sheetCalcPr", "sheetProtection", "protectedRanges", "scenarios", "autoFilter"),
    *("sortState", "dataConsolidate", "customSheetViews", "mergeCells", "phoneticPr"),
    "conditionalFormatting",
}
_RANGE = re.compile(r"(?P<title>'.+'|[^!,(]+)!(?P<cells>[$A-Z0-9]+(:[$A-Z0-9]+)?)")


class Unsortable(UserError):
    """Sorting the copy would part its rows from their labels."""


def _widened(reference: str, last: int) -> str:
    start, _, end = reference.partition(":")
    row = re.sub("[$A-Za-z]", "", end or start)
    return f"{start}:{get_column_letter(last)}{row}"


def _widen_sorting(root: Element, texts: Area, first: int, last: int) -> None:
    for element in root.iter(f"{NAMESPACE}autoFilter", f"{NAMESPACE}sortState"):
        area = Area.of(element.get("ref") or "A1")
        if area.right == first - 1 and area.meets(texts):
            element.set("ref", _widened(element.get("ref"), last))


def _check_beside(what: str, area: Area, first: int) -> None:
    if area.right < first - 1:
        raise Unsortable(
            f"The sheet has cells to the right of {what} ({area}), so sorting it would part the "
            f"rows from their new labels. Extend it to column {get_column_letter(first - 1)}, move "
            "those cells to another sheet, or write CSV."
        )


def widen_ranges(sheet: Sheet, texts: Area, first: int, last: int, warnings: list[str]) -> None:
    """Makes the filter, the print area and named ranges take in the columns `first` to `last`."""
    for element in sheet.find("autoFilter"):
        if (area := Area.of(element.get("ref") or "A1")).meets(texts):
            _check_beside("its filter", area, first)
    _widen_sorting(sheet.root, texts, first, last)
    for name in sheet.package.defined_names:
        match = _RANGE.fullmatch(name.text or "")
        if not match or match["title"].strip("'").replace("''", "'") != sheet.title:
            continue
        area, is_builtin = Area.of(match["cells"]), name.get("name").startswith("_xlnm.")
        holds_rows = area.meets(texts) and (is_builtin or area.left < area.right)
        if area.right != first - 1 or not (holds_rows or name.get("name") == "_xlnm.Print_Area"):
            continue
        if name.get("name") in ("_xlnm.Print_Area", "_xlnm._FilterDatabase") or not (
            is_builtin or _is_used(sheet.package, name.get("name"))
        ):
            name.text = f"{match['title']}!{absolute_coordinate(_widened(match['cells'], last))}"
        elif not is_builtin:
            warnings.append(
                f"The range {listed([name.get('name')])} does not take in the new columns, as "
                "that would change what is computed from it."
            )


def _is_used(package: Package, name: str) -> bool:
    use = re.compile(rb"(?<!\w)%b(?![\w!'])" % _in_xml(name), re.I)
    meanings = ((each.text or "").encode() for each in package.defined_names)
    return any(map(use.search, meanings)) or package.holds(use)


def _in_xml(name: str) -> bytes:
    return re.escape(escape(name).encode("utf-8", "replace"))


def is_named_in_table_or_pivot(sheet: Sheet, name: str) -> bool:
    """Says whether a table's formulas or a pivot table find a column by this name."""
    package, word = sheet.package, _in_xml(name)
    if not package.tables(sheet.part) and not package.linked(package.book, "pivotCacheDefinition"):
        return False
    if any(f"[{name.lower()}]" in (each.text or "").lower() for each in package.defined_names):
        return True
    return package.holds(re.compile(rb'\[%b\]|cacheField name="%b"' % (word, word), re.I))


def rename_table_columns(table: Element, names: Mapping[int, str]) -> None:
    """Renames a table's copy of its header. Excel calls a file damaged where the two differ."""
    columns = table.iter(f"{NAMESPACE}tableColumn")
    for number, column in enumerate(columns, Area.of(table.get("ref")).left):
        column.set("name", names.get(number, column.get("name")))


def widen_table(table: Element, texts: Area, first: int, names: Sequence[str]) -> None:
    """Adds columns to the table that holds the texts. A table has no gap and no name twice."""
    what, area = f"the table {listed([table.get('displayName')])}", Area.of(table.get("ref"))
    _check_beside(what, area, first)
    columns = table.find(f"{NAMESPACE}tableColumns")
    taken = [*(column.get("name") for column in columns), *names]
    if (
        (area.top != texts.top and table.get("headerRowCount") != "0")
        or table.get("tableType", "worksheet") != "worksheet"
        or len({name.casefold() for name in taken}) < len(taken)
        or not all(map(_TABLE_NAME.fullmatch, names))
    ):
        raise Unsortable(
            f"The new columns cannot join {what}, so sorting it would part the rows from their "
            "labels. Convert the table to a range, or write CSV."
        )
    for number, name in enumerate(names, max(int(column.get("id")) for column in columns) + 1):
        etree.SubElement(columns, f"{NAMESPACE}tableColumn", id=str(number), name=name)
    columns.set("count", str(len(columns)))
    last = first + len(names) - 1
    table.set("ref", _widened(table.get("ref"), last))
    _widen_sorting(table, texts, first, last)


def drop_validations(sheet: Sheet, first: int, last: int) -> None:
    """Takes these columns out of the sheet's drop-down lists and other rules for input."""
    for rule in list(sheet.root.iter("{*}dataValidation")):
        # Excel 2010 and later may keep a rule in an extension, with its cells in a child.
        holder = rule.find("{*}sqref")
        references = (rule.get("sqref", "") if holder is None else holder.text).split()
        areas = list(map(Area.of, references))
        if not any(area.left <= last and first <= area.right for area in areas):
            continue
        sides = [area._replace(right=min(area.right, first - 1)) for area in areas]
        sides += [area._replace(left=max(area.left, last + 1)) for area in areas]
        remaining = " ".join(str(area) for area in sides if area.left <= area.right)
        if not remaining:
            _remove(rule)
        elif holder is None:
            rule.set("sqref", remaining)
        else:
            holder.text = remaining


def _remove(element: Element) -> None:
    """Removes an element, and the groups that this leaves empty, which Excel would refuse."""
    group = element.getparent()
    group.remove(element)
    if not len(group):
        _remove(group)
    elif "count" in group.attrib:
        group.set("count", str(len(group)))


def add_drop_down(sheet: Sheet, column: int, top: int, choices: Sequence[str]) -> None:
    """Offers the choices in a column, from row `top` down. Any other text may still be typed."""
    items = ",".join(choices)
    if _SHORT_LIST.fullmatch(items) and items.count(",") < len(choices) and "_x" not in items:
        source = f'"{items}"'
    else:
        root = etree.Element(f"{NAMESPACE}worksheet", nsmap={None: NAMESPACE[1:-1]})
        rows = etree.SubElement(root, f"{NAMESPACE}sheetData")
        for number, choice in enumerate(choices, 1):
            put(etree.SubElement(rows, xlsx.ROW, r=str(number)), {1: choice}, {})
        sheet.package.put_hidden_sheet(CLASSES_SHEET, root)
        source = f"'{CLASSES_SHEET}'!$A$1:$A${len(choices)}"
    drop_validations(sheet, column, column)
    group = child(sheet.root, "dataValidations", _BEFORE_VALIDATIONS)
    cells = str(Area(column, top, column, xlsx.MAX_ROWS))
    rule = etree.SubElement(group, f"{NAMESPACE}dataValidation", type="list", sqref=cells)
    rule.set("allowBlank", "1")
    etree.SubElement(rule, f"{NAMESPACE}formula1").text = source
    group.set("count", str(len(group)))


def unlocked_style(sheet: Sheet) -> str | None:
    """Adds a style in which cells can be edited, if the sheet is protected, and returns it."""
    package = sheet.package
    if not any(each.get("sheet") in ("1", "true") for each in sheet.find("sheetProtection")):
        return None
    for part in package.linked(package.book, "styles"):
        styles = package.tree(part).find(f"{NAMESPACE}cellXfs")
        style = deepcopy(styles[0])
        style[:] = style.findall(f"{NAMESPACE}alignment")
        style.set("applyProtection", "1")
        etree.SubElement(style, f"{NAMESPACE}protection", locked="0")
        styles.append(style)
        styles.set("count", str(len(styles)))
        return str(len(styles) - 1)
    return None
