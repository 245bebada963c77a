"""The recipes and datasets of the bundled models.

The data directory has one subdirectory for each collection that docs/models.md lists, in these layouts:

    ahcd                    train.npz and test.npz, with `writers`
    hijja                   all.npz, with `forms`: the makers' subdirectory, such as 2.1
    kannada-mnist           train.npz, re-cut from the maker's scans, with `writers`; and test.npz
    mnist, usps             train.npz and test.npz
    madbase                 test.npz, with `writers`
    bhmsds-digits           all.npz
    swiss-digits            a zip of DIGIT/WRITER_INDEX.png
    grocery-produce         a zip of SPLIT/CLASS/IMAGE, as is kaggle36-partial
    washington-pages        a zip of pages, and words.csv with `file`, `text`, `x0`, `y0`, `x1` and `y1`
    the others              a zip with a labels.csv of `file`, `text` and `split`; also `digit_boxes` for
                            orand-car-a, and `writer` for sroie-lines (the receipt) and cremma-wikipedia

The fonts are fetched, and the word lists are built from the package wordfreq.
"""
