"""A folder of subjects and a file of prompts, as in the DreamBooth data set."""

import ast
import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

CLASSES, ALL, OBJECTS, LIVE = "classes", "prompts", "object prompts", "live subject prompts"
HEADINGS = {name: name for name in (CLASSES, ALL, OBJECTS, LIVE)} | {"subject_name,class": CLASSES}

# The data set writes its prompts as Python lists of 'a {0} {1} on the beach'.format(...).
LIST_MARK = re.compile(r"\w+\s*=\s*\[|\]")
QUOTED = re.compile(r"""(?P<text>(['"]).*\2)(\.format\(unique_token, ?class_token\))?,?""")
FIELD = re.compile(r"\{([01])\}")


@dataclass
class Subject:
    folder: Path
    kind: str  # its class, such as "stuffed animal"
    templates: list[str]

    @property
    def name(self) -> str:
        return self.folder.name

    def filled(self, template: str, token: str) -> str:
        """{0} is the token, which may be empty, and {1} the class."""
        return " ".join(FIELD.sub(lambda m: (token, self.kind)[int(m[1])], template).split())

    def prompts(self, token: str) -> list[str]:
        return [self.filled(template, token) for template in self.templates]


@dataclass
class PromptFile:
    classes: dict[str, str] = field(default_factory=dict)
    lists: dict[str, list[str]] = field(default_factory=lambda: {ALL: [], OBJECTS: [], LIVE: []})


def template(text: str) -> str:
    if any(mark < " " for mark in text):
        raise ValueError("a prompt has a control character; remove it")
    if not FIELD.search(text) or {*"{}"} & {*FIELD.sub("", text)}:
        raise ValueError(
            "a prompt names its subject by {0} for the token and {1} for the class, as in "
            "'a {0} {1} on the beach', and has no other braces"
        )
    return text


def read_prompts(file: Path) -> PromptFile:
    """One prompt a line. Headings may start a table of classes, or a list for some subjects."""
    if not file.is_file():
        raise ValueError(f"there is no file {file}; give the prompts' file as --prompts")
    try:
        lines = file.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise ValueError(f"{file} is not in UTF-8; save it as that") from error
    found, section = PromptFile(), ALL
    for number, line in enumerate((" ".join(line.split()) for line in lines), 1):
        try:
            if not line or line.startswith("#") or LIST_MARK.fullmatch(line):
                continue
            if line.lower() in HEADINGS:
                section = HEADINGS[line.lower()]
            elif section == CLASSES:
                cells = [cell.strip() for cell in next(csv.reader([line], skipinitialspace=True))]
                if len(cells) != 2 or not all(cells) or FIELD.search(line):
                    raise ValueError("give a subject's folder and its class, or the line 'Prompts'")
                if found.classes.setdefault(*cells) != cells[1]:
                    raise ValueError("this subject already has another class")
            else:
                quoted = QUOTED.fullmatch(line)
                text = ast.literal_eval(quoted["text"]) if quoted else line
                if not isinstance(text, str) or ".format(" in text:
                    raise ValueError("give one prompt a line, as plain text")
                found.lists[section].append(template(text))
        except (SyntaxError, ValueError) as error:
            raise ValueError(f"{file}, line {number}, {line!r}: {error}") from error
    return found


def read_subjects(folder: Path, prompts: Path, live: Sequence[str]) -> list[Subject]:
    """Without a table of classes, a folder's name is its class, without any number at its end."""
    found = read_prompts(prompts)
    subjects = []
    for place in sorted(p for p in folder.iterdir() if p.is_dir() and p.name[0] != "."):
        if found.classes and place.name not in found.classes:
            raise ValueError(f"{prompts} gives no class for {place}; add a line for it")
        kind = found.classes.get(
            place.name, re.sub(r"[_ ]*\d+$", "", place.name).replace("_", " ") or place.name
        )
        section = LIVE if kind.lower() in map(str.lower, live) else OBJECTS
        if not (templates := found.lists[ALL] + found.lists[section]):
            raise ValueError(f"{prompts} has no prompts for {place.name}, which takes {section}")
        subjects.append(Subject(place, kind, templates))
    if not subjects:
        raise ValueError(f"{folder} has no subjects; give each a folder of images in it")
    if absent := sorted(found.classes.keys() - {subject.name for subject in subjects}):
        print(f"Leaving out the subjects that have no folder: {', '.join(absent)}")
    if found.lists[LIVE] and not any(s.kind.lower() in map(str.lower, live) for s in subjects):
        print(f"No subject takes the {LIVE}, since none has a class of --live")
    return subjects
