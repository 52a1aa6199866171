"""Writes xlsx by copying a workbook's parts and adding cells to the XML of one sheet.

Loading a workbook into openpyxl and saving it would hold every cell in memory, and lose charts,
shapes, the saved values of formulas and all else that it has no model of.
"""
