//! What a login sees, by the policy alone.
#![cfg(test)]

use bokashi_access::{Model, Observed, Setting};

const TABLES: &str = "version: 1
tiers: [weak, strong]
targets: { dev: 'postgres:///dev' }
tags: { mail: { weak: email, strong: hash } }
columns: { mart.users: { mail: mail }, hr.staff: { mail: mail } }
roles:
  bi: { tier: strong, read: [mart.*], members: [anna, carol, dan, eve] }
  hr: { tier: raw, read: [hr.*], members: [carol] }
  pii: { tier: raw, members: [anna, fay] }
  both: { inherits: [bi, hr], members: [gus] }
  lead: { tier: weak, inherits: [both], members: [hal] }
  idle: { tier: raw, read: [empty.*], members: [dan] }
  maker: { targets: [dev], read: [hr.*] }
  raw_maker: { tier: raw, inherits: [maker], members: [eve] }
";

#[test]
fn a_tier_holds_on_what_its_role_reads_and_a_role_that_reads_nothing_lifts_all() {
    let (policy, _) = bokashi_policy::read(TABLES, &|_| None);
    let policy = policy.unwrap();
    let model = Model::of_rules(&policy, Setting::default()).unwrap();
    let seen = model.logins(&Observed::default()).into_iter().map(|login| {
        let masks = [0, 1].map(|table| model.login_sees(&login, table, 0).map_or("-".into(), |it| it.mask.to_string()));
        format!("{} {}", login.name, masks.join(" "))
    });
    assert_eq!(
        Vec::from_iter(seen),
        ["anna keep -", "carol hash keep", "dan hash -", "eve hash -", "fay - -", "gus hash keep", "hal email keep"]
    );
}
