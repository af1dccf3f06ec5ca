//! Reads the server's roles, and everyone's grants in this database.

use bokashi_access::{Membership, Object, Observed, Path, Principal};
use serde::Deserialize;

use super::Database;
use crate::connect::Failure;
use bokashi_connector::marks::{Mark, RoleMark, add_role};

#[derive(Deserialize)]
struct RoleRow {
    comment: Option<String>,
    #[serde(flatten)]
    principal: Principal,
}

#[derive(Deserialize)]
struct MembershipRow {
    role: String,
    member: String,
    grantor: Option<String>,
    administers: bool,
    gives_rights: bool,
    is_plain: bool,
    inherits: bool,
}

/// A kind, a schema, a name, and the columns if the rights are on some alone.
type ObjectRow = (String, Option<String>, String, Option<Vec<String>>);

#[derive(Deserialize)]
struct AclRow {
    owner: String,
    objects: Vec<ObjectRow>,
    /// Grantee, privilege, whether it may be passed on, and the grantor unless that is the owner.
    rights: Vec<(String, String, bool, Option<String>)>,
}

impl Database {
    /// Returns the comment of the role that has the record.
    pub(super) fn read_roles(&self, observed: &mut Observed) -> Result<Option<String>, Failure> {
        let mut of_keeper = None;
        for RoleRow { comment, principal } in self.rows(include_str!("sql/principals.sql"))? {
            add_role(observed, &self.database, principal, comment.as_deref());
            if RoleMark::read(comment.as_deref()).is_some_and(|it| it.database == self.database && it.governs.is_some())
            {
                of_keeper = comment;
            }
        }
        let state = &mut observed.state;
        for row in self.rows::<MembershipRow>(include_str!("sql/memberships.sql"))? {
            if row.gives_rights {
                let membership = Membership { role: row.role, member: row.member };
                // One grantor's grant that is inherited is enough.
                if row.inherits {
                    observed.uninherited.remove(&membership);
                } else if !state.memberships.contains_key(&membership) {
                    observed.uninherited.insert(membership.clone());
                }
                let terms = state.memberships.entry(membership).or_default();
                terms.grantors.extend(row.grantor);
                terms.is_irregular |= row.administers || !row.is_plain;
            } else if let Some(member) =
                observed.principals.get_mut(&row.member).filter(|_| row.administers && state.roles.contains(&row.role))
            {
                // The server gives this to whoever creates a role.
                member.power.get_or_insert("administers the policy's roles, and so can give them to itself".into());
            }
        }
        observed.lingering = self.lingering(of_keeper.as_deref(), observed)?;
        Ok(of_keeper)
    }

    pub(super) fn read_grants(&self, observed: &mut Observed) -> Result<(), Failure> {
        for AclRow { owner, objects, rights } in self.rows(include_str!("sql/grants.sql"))? {
            for (kind, schema, name, columns) in objects {
                let object = match (kind.as_str(), schema) {
                    ("future", schema) => Object::FutureTables { schema, creator: name },
                    ("sequence", Some(schema)) => Object::Sequence(Path { schema, name }),
                    ("load", Some(schema)) => Object::Procedure(Path { schema, name }),
                    (_, Some(schema)) => Object::Relation(Path { schema, name }),
                    ("schema", None) => Object::Schema(name),
                    (_, None) => Object::Database(name),
                };
                observed.owners.insert(object.clone(), owner.clone());
                let acl = observed.state.grants.entry(object).or_default();
                for (grantee, privilege, is_grantable, grantor) in &rights {
                    let (reach, terms) = acl.entry((grantee.clone(), privilege.clone())).or_default();
                    reach.is_whole |= columns.is_none();
                    reach.columns.extend(columns.iter().flatten().cloned());
                    terms.grantors.extend(grantor.clone());
                    terms.is_irregular |= *is_grantable || grantor.is_some();
                }
            }
        }
        Ok(())
    }
}
