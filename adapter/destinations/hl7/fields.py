"""Applies a destination's field templates to the segments of a message."""

from collections.abc import Iterable, Mapping, Sequence

from adapter.destinations.hl7.field_settings import SEGMENTS, FieldTemplate
from adapter.destinations.templates import placeholders_in
from adapter.hl7.syntax import NULL, Escaper, fields_of, segment

_FOR_PEOPLE = ("family", "given", "middle", "label", "model")
"""The placeholders whose letters may lose an accent that the character set lacks. All others identify something."""


class Fields:
    """The templates of one kind of message: vitals, or events."""

    def __init__(self, templates: Iterable[FieldTemplate], codec: str, *, needs_patient: bool) -> None:
        self._needs_patient = needs_patient
        """The receiver is never to get a message without an identity."""
        self._escape = Escaper(codec)
        self._by_segment: dict[str, list[FieldTemplate]] = {}
        for template in templates:
            self._by_segment.setdefault(template.segment, []).append(template)

    def __bool__(self) -> bool:
        return bool(self._by_segment)

    def fill_heading(self, lines: Sequence[str], values: Mapping[str, str]) -> list[str]:
        """The segments above the first OBX, with those that only a template asks for."""
        built = {line[:3]: line for line in lines}
        names = [name for name in SEGMENTS[:-1] if name in built or name in self._by_segment]
        return [self.fill(built.get(name, name), values) for name in names]

    def z_segments(self, values: Mapping[str, str]) -> list[str]:
        return [self.fill(name, values) for name in self._by_segment if name not in SEGMENTS]

    def fill(self, line: str, values: Mapping[str, str]) -> str:
        """One segment, with its templates applied."""
        name, fields = line[:3], fields_of(line)
        for it in self._by_segment.get(name, ()):
            text = self._text(it, values)
            fields[it.field] = _put(fields.get(it.field, ""), it.component, it.subcomponent, text)
        if name == "PID" and not fields[3].partition("^")[0].strip('"'):
            if values["patient"] and self._needs_patient:
                raise ValueError("PID-3 would name nobody, since the patient lacks what its template asks for")
            fields[3] = NULL  # the field is required, and an authority without an id names nobody
        return segment(name, fields)

    def _text(self, field: FieldTemplate, values: Mapping[str, str]) -> str:
        names = placeholders_in(field.template)
        if names and not any(values[name] for name in names):
            return ""  # `{visit}^^^GENERAL^VN` says nothing without a visit
        return "".join(
            self._literal(literal) + (name and self._value(name, values[name], field))
            for literal, name in field.template
        )

    def _literal(self, text: str) -> str:
        """Fit a template's own text to the character set, keeping its delimiters."""
        return text if text.isascii() else "".join(it if it.isascii() else self._escape.identifier(it) for it in text)

    def _value(self, name: str, value: str, field: FieldTemplate) -> str:
        if name == "bed" and not field.component:
            return self._escape.identifiers(value)
        return self._escape.text(value) if name in _FOR_PEOPLE else self._escape.identifier(value)


def _put(field: str, component: int, subcomponent: int, text: str) -> str:
    """The field with the whole, or one component or subcomponent of its first repeat, replaced by `text`."""
    if not component:
        return text
    first, separator, other_repeats = field.partition("~")
    components = _padded(first.split("^"), component)
    if subcomponent:
        subcomponents = _padded(components[component - 1].split("&"), subcomponent)
        subcomponents[subcomponent - 1] = text
        text = "&".join(subcomponents).rstrip("&")
    components[component - 1] = text
    return "^".join(components).rstrip("^") + separator + other_repeats


def _padded(parts: list[str], length: int) -> list[str]:
    return parts + [""] * (length - len(parts))
