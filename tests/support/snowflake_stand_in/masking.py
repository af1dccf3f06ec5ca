"""Which tags and policies apply to a table and its columns."""

from collections.abc import Iterator

from . import errors
from .catalog import Attachment, Catalog, Column, Relation, Tag, Thing

# user-guide/tag-based-masking-policies, "Troubleshoot"
PROBLEMS = {
    "MULTIPLE_MASKING_POLICY_ASSIGNED_TO_THE_COLUMN": "multiple masking policies by tags",
    "COLUMN_IS_MISSING_FOR_SECONDARY_ARG": "a masking policy whose secondary argument names no column",
    "COLUMN_DATATYPE_MISMATCH_FOR_SECONDARY_ARG": "a masking policy whose secondary argument has another data type",
}


def tags_on(thing: Thing, column: Column | None = None) -> dict[Tag, tuple[str, str]]:
    """Each tag's value and the level that set it. user-guide/object-tagging/inheritance: the nearest wins."""
    found: dict[Tag, tuple[str, str]] = {}
    for level in reversed(thing.lineage()):
        kind = "TABLE" if isinstance(level, Relation) else level.kind
        found |= {tag: (value, kind) for tag, value in level.tags.items()}
    return found | {tag: (value, "COLUMN") for tag, value in (column.tags if column else {}).items()}


def masks_on(relation: Relation, column: Column) -> list[Attachment]:
    # user-guide/tag-based-masking-policies: a direct policy wins, a tag's policy needs the column's
    # data type, and its further arguments are columns of the same name.
    if column.mask:
        return [column.mask]
    by_name = {other.name: other for other in relation.columns}
    found = []
    for tag in tags_on(relation, column):
        if policy := tag.policies.get(column.type.base):
            mask = Attachment(policy, [column], tag)
            for name, kind in list(policy.arguments.items())[1:]:
                if name not in by_name:
                    mask.status = "COLUMN_IS_MISSING_FOR_SECONDARY_ARG"
                elif by_name[name].type.base != kind.base:
                    mask.status = "COLUMN_DATATYPE_MISMATCH_FOR_SECONDARY_ARG"
                else:
                    mask.columns.append(by_name[name])
            found.append(mask)
    if len(found) > 1:
        for mask in found:
            mask.status = "MULTIPLE_MASKING_POLICY_ASSIGNED_TO_THE_COLUMN"
    return found


def filters_on(relation: Relation) -> list[Attachment]:
    # user-guide/tag-based-row-access-policies: a direct policy wins, and those of several tags all hold. One whose
    # arguments are not the names and types of columns is not enforced.
    if relation.row_access:
        return [relation.row_access]
    columns = {(column.name, column.type.base): column for column in relation.columns}
    found = []
    for tag in tags_on(relation):
        if policy := tag.row_policy:
            wanted = [(name, kind.base) for name, kind in policy.arguments.items()]
            if all(it in columns for it in wanted):
                found.append(Attachment(policy, [columns[it] for it in wanted], tag))
    return found


def attachments(relation: Relation) -> Iterator[Attachment]:
    for column in relation.columns:
        yield from masks_on(relation, column)
    yield from filters_on(relation)


def conditions(attachment: Attachment) -> list[Column]:
    """The columns that a policy reads without masking them."""
    return attachment.columns[1:] if attachment.policy.kind == "MASKING POLICY" else attachment.columns


def check(catalog: Catalog, relation: Relation, attachment: Attachment) -> None:
    """Fails if a query could not apply this policy."""
    if attachment.status != "ACTIVE":
        name = attachment.columns[0].name
        raise errors.SqlError(
            "003554", f"SQL execution error: Column {name} is mapped to {PROBLEMS[attachment.status]}."
        )
    # sql-reference/sql/create-masking-policy: another policy may read a masked column only if that mask is
    # exempt, and its owner is below the other policy's owner.
    for column in conditions(attachment):
        for mask in masks_on(relation, column):
            assert attachment.policy.owner
            if "EXEMPT" not in mask.policy.traits or mask.policy.owner not in catalog.held_by(attachment.policy.owner):
                message = f"Column '{column.name}' is masked, so it cannot be an argument of another policy."
                raise errors.compilation("003553", message)
    # user-guide/security-column-intro, "Row access policies"
    rows = relation.row_access
    if rows and rows is not attachment and set(conditions(attachment)) & set(rows.columns):
        raise errors.compilation("003553", "A column of a row access policy cannot be a conditional column.")
