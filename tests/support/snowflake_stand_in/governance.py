"""Creates policies and tags, and attaches them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from . import errors, masking
from .catalog import Attachment, Code, Column, Relation, Tag, Thing
from .datatypes import read_type
from .lexer import Reader
from .lifecycle import Creation
from .results import Result, status
from .rewrite import Rewriter
from .session import Rights, Session

MASKING, ROW_ACCESS = "MASKING POLICY", "ROW ACCESS POLICY"


def create_policy(creation: Creation) -> Result:
    # sql-reference/sql/create-masking-policy, sql-reference/sql/create-row-access-policy
    policy, reader = creation.draft(Code), creation.reader
    reader.expect("AS")
    # Unconfirmed: the page's syntax has an argument, and the tests of Snowflake's Python connector spell one without.
    arguments = reader.bracketed(lambda: (reader.identifier(), read_type(reader)), or_none=policy.kind == ROW_ACCESS)
    policy.arguments = dict(arguments)
    reader.expect("RETURNS")
    policy.returns = read_type(reader)
    reader.expect("->")
    policy.body = reader.text("COMMENT =", "EXEMPT_OTHER_POLICIES =")
    policy.comment = reader.comment()
    if policy.kind == MASKING and reader.take("EXEMPT_OTHER_POLICIES =") and reader.expect("TRUE", "FALSE") == "TRUE":
        policy.traits.add("EXEMPT")
    wanted = next(iter(policy.arguments.values())).base if policy.kind == MASKING else "BOOLEAN"
    if policy.returns.base != wanted:
        raise errors.compilation("003503", f"The policy must return {wanted}, not {policy.returns}.")
    return creation.finish(policy, lambda: Rewriter(creation.session, dry=True).check_body(policy))


def alter_policy(kind: str, session: Session, reader: Reader) -> Result:
    # sql-reference/sql/alter-masking-policy
    rights = session.rights()
    policy = rights.find(kind, reader.name(), f"APPLY {kind}").to(Code)
    rights.need(policy)
    if reader.take("SET BODY ->"):
        body = reader.text()
        Rewriter(session, dry=True).check_body(replace(policy, body=body))
        policy.body = body
    else:
        reader.expect("SET COMMENT =")
        comment = reader.string()
        reader.end()
        policy.comment = comment
    return status()


def create_tag(creation: Creation) -> Result:
    tag = creation.draft(Tag)
    tag.comment = creation.reader.comment()
    return creation.finish(tag)


def alter_tag(session: Session, reader: Reader) -> Result:
    # sql-reference/sql/alter-tag: one policy for each data type, and only with the account's privilege.
    rights = session.rights()
    tag = rights.find("TAG", reader.name(), "APPLY TAG", f"APPLY {MASKING}").to(Tag)
    is_set = reader.expect("SET", "UNSET") == "SET"
    is_for_rows = reader.sees(ROW_ACCESS)
    # user-guide/tag-based-row-access-policies, "Limitations and considerations"
    if is_set and (tag.row_policy or (is_for_rows and tag.policies)):
        raise errors.compilation("003552", f"Tag {tag} has a policy that this one cannot stand beside.")
    if is_for_rows:
        return alter_row_policy_of(tag, rights, reader, is_set=is_set)

    def read_one() -> Code:
        reader.expect(MASKING)
        return rights.find(MASKING, reader.name(), f"APPLY {MASKING}").to(Code)

    named = reader.several(read_one)
    force = is_set and reader.take("FORCE")
    reader.end()
    rights.need(session.catalog, f"APPLY {MASKING}")
    policies = dict(tag.policies)
    for policy in named:
        base = policy.returns.base
        if not is_set:
            if policies.pop(base, None) is not policy:
                raise errors.compilation("003552", f"Masking policy {policy} is not set on tag {tag}.")
        elif base in policies and not (force and policies[base] is tag.policies.get(base)):
            raise errors.compilation("003552", f"Tag {tag} has a masking policy for {base} already.")
        else:
            policies[base] = policy
    tag.policies = policies
    return status()


def alter_row_policy_of(tag: Tag, rights: Rights, reader: Reader, *, is_set: bool) -> Result:
    # It is a preview, which an account can turn off.
    if "no row policies on tags" in rights.catalog.quirks:
        raise errors.unsupported("TAG BASED ROW ACCESS POLICY")
    reader.expect(ROW_ACCESS)
    policy = rights.find(ROW_ACCESS, reader.name(), f"APPLY {ROW_ACCESS}").to(Code)
    reader.end()
    rights.need(rights.catalog, f"APPLY {ROW_ACCESS}")
    if not is_set and tag.row_policy is not policy:
        raise errors.compilation("003552", f"Row access policy {policy} is not set on tag {tag}.")
    tag.row_policy = policy if is_set else None
    return status()


def need_apply(rights: Rights, applied: Thing, target: Thing) -> None:
    # user-guide/security-column-intro, user-guide/object-tagging/work: the account's privilege, or
    # APPLY on the policy or tag together with owning the object.
    if not rights.may(f"APPLY {applied.kind}"):
        rights.need(applied, "APPLY")
        rights.need(target)


def read_policy(rights: Rights, reader: Reader, kind: str, target: Thing) -> Code:
    policy = rights.find(kind, reader.name(), f"APPLY {kind}").to(Code)
    need_apply(rights, policy, target)
    return policy


def read_tag(rights: Rights, reader: Reader, target: Thing) -> Tag:
    tag = rights.find("TAG", reader.name(), "APPLY TAG").to(Tag)
    need_apply(rights, tag, target)
    # user-guide/tag-based-masking-policies, "Privilege"; user-guide/tag-based-row-access-policies
    for policy in [] if isinstance(target, Relation) else tag.all_policies():
        rights.need(rights.catalog, f"APPLY {policy.kind}")
    return tag


def read_assignment(rights: Rights, reader: Reader, target: Thing) -> tuple[Tag, str]:
    tag = read_tag(rights, reader, target)
    reader.expect("=")
    value = reader.string()
    # sql-reference/sql/alter-table-column
    if len(value) > 256:
        raise errors.compilation("003560", "A tag's value has at most 256 characters.")
    return tag, value


def change_tags(rights: Rights, reader: Reader, target: Thing, tags: dict[Tag, str]) -> int:
    """Reads SET TAG or UNSET TAG into `tags`, and counts the tags named."""
    is_set, count = reader.expect("SET TAG", "UNSET TAG") == "SET TAG", 0
    while count == 0 or (not reader.sees(", COLUMN") and reader.take(",")):
        if is_set:
            tags.update([read_assignment(rights, reader, target)])
        else:
            tags.pop(read_tag(rights, reader, target), None)
        count += 1
    return count


def alter_tags(session: Session, reader: Reader, thing: Thing) -> Result:
    tags = dict(thing.tags)
    change_tags(session.rights(), reader, thing, tags)
    reader.end()
    thing.tags = tags
    return status()


def attach(relation: Relation, policy: Code, names: list[str]) -> Attachment:
    columns = [relation.column(name) for name in names]
    if [column.type.base for column in columns] != [kind.base for kind in policy.arguments.values()]:
        message = f"The columns ({', '.join(names)}) do not match the number and data types of the policy's arguments."
        raise errors.compilation("003550", message)
    return Attachment(policy, columns)


def check_relation(session: Session, relation: Relation) -> None:
    for attachment in masking.attachments(relation):
        if not attachment.tag:
            masking.check(session.catalog, relation, attachment)
    # user-guide/object-tagging/introduction
    if len({tag for column in relation.columns for tag in column.tags}) > 50:
        raise errors.compilation("003560", "The columns of a table have at most 50 different tags.")


@contextmanager
def all_or_nothing(session: Session, reader: Reader, relation: Relation) -> Iterator[None]:
    rows, columns = relation.row_access, [(column, column.mask, dict(column.tags)) for column in relation.columns]
    try:
        yield
        reader.end()
        check_relation(session, relation)
    except errors.SqlError:
        relation.row_access = rows
        for column, mask, tags in columns:
            column.mask, column.tags = mask, tags
        raise


def refuse_materialized(session: Session, relation: Relation) -> None:
    # user-guide/security-column-intro, "Materialized views"
    views = [v for v in session.catalog.relations() if v.kind == "MATERIALIZED VIEW" and relation in v.sources]
    if views:
        raise errors.SqlError(
            "003551",
            "SQL execution error: One or more materialized views exist on the table. "
            f"number of mvs={len(views)}, table name={relation.name}.",
        )


def set_mask(session: Session, reader: Reader, relation: Relation, column: Column) -> None:
    # user-guide/security-column-intro, "Replace a masking policy on a column"
    policy = read_policy(session.rights(), reader, MASKING, relation)
    names = reader.bracketed(reader.identifier) if reader.take("USING") else [column.name]
    if names[0] != column.name:
        raise errors.compilation("003550", "The first column after USING must be the masked column.")
    # Frostlake's MaskingPolicyAttachmentTest, measured on an account: setting the same one again does nothing.
    if not reader.take("FORCE") and column.mask and column.mask.policy is not policy:
        message = f"Column '{column.name}' is already attached to a masking policy, and can have only one."
        raise errors.compilation("003549", message)
    refuse_materialized(session, relation)
    column.mask = attach(relation, policy, names)


def modify_columns(session: Session, reader: Reader, relation: Relation) -> Result:
    rights = session.rights()

    def modify() -> int:
        reader.take("COLUMN")
        column = relation.column(reader.identifier())
        if reader.take(f"SET {MASKING}"):
            set_mask(session, reader, relation, column)
        elif reader.take(f"UNSET {MASKING}"):
            session.catalog.need_enterprise(MASKING)
            if column.mask:
                need_apply(rights, column.mask.policy, relation)
            column.mask = None
        elif reader.take("SET DATA TYPE"):
            rights.need(relation)
            wider = read_type(reader)
            if (wider.family, column.type.family) != ("VARCHAR", "VARCHAR") or wider.sizes < column.type.sizes:
                raise errors.compilation("002108", f"cannot change column {column.name} to {wider}")
            column.type = wider
        else:
            return change_tags(rights, reader, relation, column.tags)
        return 0

    with all_or_nothing(session, reader, relation):
        # user-guide/object-tagging/introduction
        if sum(reader.several(modify)) > 100:
            raise errors.compilation("003560", "A statement sets or unsets at most 100 tags.")
    return status()


def alter_row_access(session: Session, reader: Reader, relation: Relation) -> Result:
    # user-guide/security-row-intro: one for each table, and none under a materialized view.
    def change() -> None:
        is_add = reader.expect(f"ADD {ROW_ACCESS}", f"DROP {ROW_ACCESS}").startswith("ADD")
        policy = read_policy(session.rights(), reader, ROW_ACCESS, relation)
        if not is_add:
            if not relation.row_access or relation.row_access.policy is not policy:
                raise errors.compilation("003549", f"Policy {policy} is not attached to {relation}.")
            relation.row_access = None
        elif relation.row_access:
            raise errors.compilation("003549", f"Object {relation.name} already has a ROW_ACCESS_POLICY.")
        else:
            refuse_materialized(session, relation)
            reader.expect("ON")
            relation.row_access = attach(relation, policy, reader.bracketed(reader.identifier))

    # sql-reference/sql/alter-table: one statement can drop one and add another.
    with all_or_nothing(session, reader, relation):
        reader.several(change)
    return status()
