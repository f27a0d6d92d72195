"""What today's output has lost since a release. Whatever it has gained is no difference."""


def lost_values(old, new, path="$"):
    """Keys may be added at any depth. Every old key keeps its value, and every list its length and order."""
    if isinstance(old, dict) and isinstance(new, dict):
        gone = [f"{path}.{key} is gone" for key in old if key not in new]
        return gone + [lost for key in old if key in new for lost in lost_values(old[key], new[key], f"{path}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [lost for index, each in enumerate(old) for lost in lost_values(each, new[index], f"{path}[{index}]")]
    same = old == new and isinstance(old, bool) == isinstance(new, bool)
    return [] if same else [f"{path} was {old!r}, and is {new!r}"]


def lost_keys(old, new):
    """For two runs of one kind, whose values differ. Every old key is there, and holds the same kind of thing."""
    return sorted(set(_shape(old, "$")) - set(_shape(new, "$")))


def lost_words(old, new):
    """The old text from the first of its words that the new one does not have in the same order."""
    words, rest = old.split(), iter(new.split())
    return next((" ".join(words[index:]) for index, word in enumerate(words) if word not in rest), "")


def _shape(value, path):
    yield path
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _shape(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _shape(item, f"{path}[]")
    elif value is not None:
        yield f"{path} is a {'number' if type(value) in (int, float) else type(value).__name__}"
