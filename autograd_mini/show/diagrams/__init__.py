"""A graph as a picture. Read the files in this order:

drawing                `draw`, which puts the rest together
layout                 which boxes are kept, and where they stand
boxes, labels, faults  what a box shows, its markup, and the marks from a failed check
dot                    boxes and arrows as DOT
diagram, page, fonts   DOT as a picture file, or as a page that steps through the pass
"""
