// Lends a role by a grant that Snowflake itself ends. Each call gives the requests that it concerns, in JSON.
const LAPSES_AFTER = 24 * 3600 * 1000;
const FIELDS = "id login role requesters seconds reason asked_at approved_by ends_at ended_by".split(" ");
const [[caller, owner, clock]] = rows(`select current_user(), current_role(), ${plan.now}`);
const now = Date.parse(clock);

function deny(cause) {
  throw `Denied: ${cause}.`;
}

function refuse(cause) {
  throw `Refused: ${cause}.`;
}

const grantsOf = new Map();

// Each is the kind and the name of a holder, and whether its grant ends.
function holders(role, isFresh) {
  if (isFresh || !grantsOf.has(role)) {
    const read = () => rows(`show grants of role ${quoted(role)}`, ["granted_to", "grantee_name", "expires_on"]);
    const unquoted = (name) => (name.startsWith('"') ? name.slice(1, -1).split('""').join('"') : name);
    const shown = (quietly(read) || []).map(([kind, name, end]) => ({ kind, name: unquoted(name), isTimed: Boolean(end) }));
    grantsOf.set(role, shown);
  }
  return grantsOf.get(role);
}

// A role that is only lent gives no right to ask for more, or to approve.
function holds(user, role) {
  const roles = new Set(role ? [role] : []);
  for (const next of roles) {
    for (const { kind, name, isTimed } of holders(next)) {
      if (kind === "USER" ? name === user && !isTimed : name === "PUBLIC") return true;
      if (kind === "ROLE") roles.add(name);
    }
  }
  return false;
}

const ownGrants = (user, role) => holders(role, true).filter(({ kind, name }) => kind === "USER" && name === user);
const termsOf = (role) => plan.terms.find((it) => it.role === role) || {};

function stateOf({ login, role, requesters, asked_at, ends_at, ended_by }) {
  if (ended_by) return "ended";
  if (ends_at && Date.parse(ends_at) <= now) return "expired";
  // Only the grant tells, since it outlasts its user's right to ask until someone revokes it.
  if (ends_at) return holders(role).some(({ kind, name }) => kind === "USER" && name === login) ? "active" : "ended";
  if (termsOf(role).requesters !== requesters || !holds(login, requesters)) return "ended";
  return now - Date.parse(asked_at) < LAPSES_AFTER ? "pending" : "lapsed";
}

// The caller's own, and those that it may approve. Whoever holds this procedure's owner sees all.
function requests(condition) {
  const found = rows(`select ${FIELDS.join(", ")} from ${plan.requests} where ${condition} order by id`);
  const all = found.map((row) => Object.assign({}, ...FIELDS.map((field, at) => ({ [field]: row[at] }))));
  const isShown = ({ login, role }) => login === caller || holds(caller, termsOf(role).approvers) || holds(caller, owner);
  return all.filter(isShown).map((request) => ({ ...request, state: stateOf(request) }));
}

const requestOf = (id) => (/^[0-9]{1,15}$/.test(id) ? requests(`id = ${id}`)[0] : undefined);

function record(id, words) {
  const { login, role, reason, seconds, approved_by, ended_by, ends_at } = requestOf(id);
  const detail = JSON.stringify({ id: Number(id), login, role, reason, seconds, approved_by, ended_by, ends_at });
  execute(`${plan.recording} 'elevation', ${literal(`request ${id}: ${words}`)}, ${literal(detail)}`);
}

function end(id, { login, role }) {
  const stamp = literal(new Date(now).toISOString());
  if (ownGrants(login, role).some((it) => it.isTimed)) execute(`revoke role ${quoted(role)} from user ${quoted(login)}`);
  holders(role, true);
  // A user has one grant of a role, however many requests gave it.
  const others = `login = ${literal(login)} and role = ${literal(role)} and ends_at > ${stamp}`;
  const ids = rows(`select id from ${plan.requests} where ended_by is null and (id = ${id} or (${others}))`).flat();
  for (const each of ids) {
    execute(`update ${plan.requests} set ended_by = ${literal(caller)}, ends_at = least(ends_at, ${stamp}) where id = ${each}`);
    record(each, `ends ${role} of ${login}`);
  }
}

// The trail comes first, so that no role is lent off the record.
function start(id, request, approver) {
  const { login, role, seconds } = request;
  const until = new Date(Math.ceil(now / 1000 + seconds) * 1000).toISOString();
  const changes = `approved_by = ${approver ? literal(approver) : "null"}, ends_at = ${literal(until)}`;
  if (!value(`update ${plan.requests} set ${changes} where id = ${id} and ends_at is null and ended_by is null`)) {
    refuse(`request ${id} is no longer pending`);
  }
  record(id, approver ? `approves ${role} for ${login}` : `has ${role}`);
  const grant = `grant role ${quoted(role)} to user ${quoted(login)} until '${until.replace(".000Z", "Z")}'`;
  if (!quietly(() => execute(grant))) {
    end(id, request);
    refuse("Snowflake refused a grant that ends by itself; `bokashi doctor` says why");
  }
  // Another request may have ended this one meanwhile.
  if (requestOf(id).ended_by) end(id, request);
  holders(role, true);
}

function secondsIn(duration) {
  const units = { s: 1, m: 60, h: 3600, d: 86400 };
  const parts = /^( *[0-9]{1,9} *[smhd])+$/.test(duration) ? duration.match(/[0-9]+ *[smhd]/g) : [];
  return parts.reduce((sum, part) => sum + parseInt(part, 10) * units[part.slice(-1)], 0);
}

const actions = {
  list: () => requests("true"),
  elevate(role = "", duration = "", reason = "") {
    const terms = plan.terms.find((it) => it.key === role) || termsOf(role.toUpperCase());
    const seconds = secondsIn(duration);
    if (!terms.role) refuse(`the role \`${role}\` cannot be had on request`);
    if (!holds(caller, terms.requesters)) deny(`\`${caller}\` holds no role that may ask for \`${role}\``);
    if (!(seconds > 0 && seconds <= terms.seconds)) refuse(`the role \`${role}\` can be had for at most ${terms.max}`);
    if (!reason.trim() || reason.length > 1000) refuse("a request needs a reason, of at most 1000 characters");
    if (ownGrants(caller, terms.role).some((it) => !it.isTimed)) refuse(`\`${caller}\` has \`${role}\` all the time`);
    const id = value(`select ${plan.ids}.nextval`);
    const cells = [caller, terms.role, terms.requesters].map(literal).join(", ");
    const asked = literal(new Date(now).toISOString());
    execute(`insert into ${plan.requests} select ${id}, ${cells}, ${seconds}, ${literal(reason)}, ${asked}, null, null, null`);
    record(id, `asks for ${terms.role} for ${duration}: ${reason}`);
    if (!terms.approvers) start(id, requestOf(id), null);
    return [requestOf(id)];
  },
  approve(id) {
    const request = requestOf(id);
    if (!request || !holds(caller, termsOf(request.role).approvers)) {
      deny(`there is no such request that \`${caller}\` may approve`);
    }
    if (request.login === caller) deny("someone else must approve your request");
    if (request.state !== "pending") refuse(`request ${id} is ${request.state}, and no longer pending`);
    start(id, request, caller);
    return [requestOf(id)];
  },
  end(id) {
    const request = requestOf(id) || deny(`there is no such request that \`${caller}\` may end`);
    if (request.state === "pending") {
      execute(`update ${plan.requests} set ended_by = ${literal(caller)} where id = ${id}`);
      record(id, `ends ${request.role} of ${request.login}`);
    }
    // It may have been approved meanwhile.
    if (request.state === "active" || (request.state === "pending" && requestOf(id).ends_at)) end(id, request);
    return [requestOf(id)];
  },
};

const unfit = unfitSetting(plan.terms.map((it) => it.role).concat(caller));
if (unfit) refuse(unfit);
