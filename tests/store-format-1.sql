-- A store as format 1 wrote it. Never regenerate this file: every release must open it.
PRAGMA application_id = 1718841196;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE cells (key TEXT PRIMARY KEY, cell TEXT NOT NULL, block_size INTEGER);
INSERT INTO "cells" VALUES('{"n":0}','{"n": 0}',NULL);
INSERT INTO "cells" VALUES('{"n":1}','{"n": 1}',NULL);
CREATE TABLE pages (key TEXT NOT NULL, first INTEGER NOT NULL, length INTEGER NOT NULL,
        summaries TEXT NOT NULL, failures TEXT NOT NULL, samples BLOB, UNIQUE (key, first));
INSERT INTO "pages" VALUES('{"n":0}',0,6,'{}','[["ZeroDivisionError: unlucky", "Traceback (most recent call last):\n  File \"tests/test_sweep.py\", line 131, in flaky\n    raise ZeroDivisionError(\"unlucky\")\nZeroDivisionError: unlucky\n", [[0, 1], [1, 1], [2, 1], [3, 1], [4, 1], [5, 1]]]]',X'');
INSERT INTO "pages" VALUES('{"n":1}',0,6,'{"value": [4, 0.4271419111171092, 0.2878029589388376, false]}','[["FloatingPointError: value is nan", "Traceback (most recent call last):\n  File \"fastsolve/montecarlo/trials.py\", line 115, in <dictcomp>\n    rows.append({name: _number(name, value) for name, value in named.items()})\n                       ^^^^^^^^^^^^^^^^^^^^\n  File \"fastsolve/montecarlo/trials.py\", line 101, in _number\n    raise FloatingPointError(f\"{name} is {value}\")\nFloatingPointError: value is nan\n", [[0, 1]]], ["ZeroDivisionError: unlucky", "Traceback (most recent call last):\n  File \"tests/test_sweep.py\", line 131, in flaky\n    raise ZeroDivisionError(\"unlucky\")\nZeroDivisionError: unlucky\n", [[3, 1]]]]',X'000000000000F87F484BA5662077E53F169F842940F6D53F000000000000F87FECB2F92BBAF7D83FD2D036F8F07CD33F');
CREATE TABLE runs (provenance TEXT NOT NULL);
INSERT INTO "runs" VALUES('{"time": "2027-01-03T02:46:18+00:00", "trial": "flaky", "cells": 2, "trials": 6, "fastsolve": "0.1.0", "numpy": "2.4.6", "scipy": "1.17.1", "python": "3.11.7", "system": "Linux x86_64"}');
CREATE TABLE sweep (identity TEXT NOT NULL);
INSERT INTO "sweep" VALUES('{"trial": "flaky", "version": "1", "seed": 1, "common": []}');
COMMIT;
