"""COCO files. The format names no worker, so it is the file, or a field that studies have added."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from crowd_models._util.errors import InputError, listed, option
from crowd_models.data.answers import Account
from crowd_models.data.frames import candidates
from crowd_models.data.sheets import BOX
from crowd_models.io.exports import Answer, Json
from crowd_models.io.marks.drawings import Drawing, Found, Mark, owners, text_in
from crowd_models.io.options import FILE_NAME, Options

SHAPE = BOX
_KEYS = (b'"images"', b'"annotations"', b'"image_id"')
_GROUPS = "boxes around a group of objects (iscrowd)"
_NO_LIST = (
    "The images have no rater_list, so a worker counts as having seen only those on which they "
    "drew a box."
)


def recognises(paths: Sequence[Path]) -> bool:
    files = (path for path in paths if path.suffix.lower() == ".json" and path.is_file())
    return any(all(key in content for key in _KEYS) for content in map(Path.read_bytes, files))


def read(paths: Sequence[Path], options: Options, is_truth: bool) -> list[Found]:
    found = []
    for path, owner in zip(paths, owners(paths), strict=True):
        text = text_in(path, options.encoding)
        try:
            study = json.loads(text)
            answers = list(
                _answers(study, owner, FILE_NAME if is_truth else options.worker, options)
            )
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
            raise InputError(f"{path} is not as COCO writes it: {error!r:.100}.") from error
        found.append(Found(path.name, answers, Account(len(study["annotations"]))))
    return found


def _worker_field(entries: list[Json], asked: str | int | None) -> str | None:
    names = list({name: None for entry in entries for name in entry})
    if asked is not None:
        return str(asked) if asked in names and asked != FILE_NAME else None
    return next((names[at] for at in candidates(names, "worker")), None)


def _answers(
    study: Json, owner: str, worker: str | int | None, options: Options
) -> Iterator[Answer]:
    """Ids are local to a file, so images and categories go by their names. A row is an image."""
    categories = {each["id"]: each["name"] for each in study["categories"]}
    of_box = _worker_field(study["annotations"], worker)
    of_image = _worker_field(study["images"], worker)
    if worker not in (None, FILE_NAME) and not (of_box or of_image):
        raise InputError(f"No image or box has the field {worker!r} of {option('worker')}.")
    boxes = defaultdict(list)
    for box in study["annotations"]:
        boxes[box["image_id"]].append(box)
    if unknown := list(boxes.keys() - {image["id"] for image in study["images"]}):
        raise InputError(
            f"Some boxes are on images that the file does not list: {listed(unknown)}."
        )

    seen = set()
    for row, image in enumerate(study["images"], 1):
        item = image[options.item or "file_name"]
        usual = image[of_image] if of_image else owner
        if (item, usual) in seen and not of_box:
            raise InputError(
                f"The image {item!r} is listed twice, and nothing says whose boxes are whose. If "
                "this is from Label Studio, use its JSON export."
            )
        seen.add((item, usual))
        everyone = image.get("rater_list", [usual] * bool(of_image)) if of_box else [usual]
        marks: dict[str, list[Mark]] = {str(who): [] for who in everyone}
        for box in boxes[image["id"]]:
            own = marks.setdefault(str(box[of_box] if of_box else usual), [])
            if box.get("iscrowd"):
                yield Answer(row, item, left_out=_GROUPS)
                continue
            left, top, width, height = map(float, box["bbox"])
            own.append(
                Mark((left, top, left + width, top + height), categories[box["category_id"]])
            )
        size = image.get("width") or None, image.get("height") or None
        for who, own in marks.items():
            drawing = Drawing(tuple(own), size=size)
            yield Answer(row, item, who, label=drawing, note=None if everyone else _NO_LIST)
