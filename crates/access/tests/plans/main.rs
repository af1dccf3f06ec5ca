//! What must hold of every plan, for random pairs of policies and on both kinds of platform.
#![cfg(test)]

mod place;
mod policies;

use bokashi_access::{Change, Platform};
use place::Place;
use policies::policy;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn platform(masks_in_place: bool) -> Platform {
    let in_place = Platform {
        masks_in_place,
        views_bind_tables: false,
        has_column_grants: false,
        has_future_grants: true,
        ..Platform::default()
    };
    if masks_in_place { in_place } else { Platform::default() }
}

fn narrows(change: &Change) -> bool {
    matches!(change, Change::Revoke { .. } | Change::RemoveMember { .. })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn fuzz_a_plan_once_applied_leaves_an_empty_plan(policies in [policy(), policy(), policy()], in_place: bool) {
        let mut place = Place::new(platform(in_place));
        for policy in &policies {
            place.apply(policy, |_, _| ());
            prop_assert_eq!(place.plan(policy), []);
        }
    }

    #[test]
    fn fuzz_narrowing_comes_before_widening(first in policy(), second in policy(), in_place: bool) {
        let mut place = Place::new(platform(in_place));
        place.apply(&first, |_, _| ());
        let changes = place.plan(&second);
        let late = changes.iter().skip_while(|it| !it.widens()).find(|it| narrows(it));
        prop_assert_eq!(late, None, "{:#?}", changes);
    }

    #[test]
    fn fuzz_a_stopped_apply_gives_nobody_more_than_before_or_after(first in policy(), second in policy(), in_place: bool) {
        let mut place = Place::new(platform(in_place));
        place.apply(&first, |_, _| ());
        let (before, mut midway) = (place.rights(), Vec::new());
        place.apply(&second, |place, change| midway.push((change.to_string(), place.rights())));
        let allowed = &before | &place.rights();
        for (change, rights) in midway {
            prop_assert_eq!(rights.difference(&allowed).next(), None, "after `{}`", change);
        }
    }

    #[test]
    fn fuzz_a_plan_that_gives_a_login_a_new_right_says_that_it_widens(first in policy(), second in policy(), in_place: bool) {
        let mut place = Place::new(platform(in_place));
        place.apply(&first, |_, _| ());
        let (before, widens) = (place.rights(), place.plan(&second).iter().any(Change::widens));
        place.apply(&second, |_, _| ());
        prop_assert!(widens || place.rights().is_subset(&before));
    }
}

#[test]
fn a_routine_widens_when_its_callers_reach_something_else() {
    let with_load = |table| format!("{}loads: {{ people: {{ table: {table}, key: [id] }} }}", policies::PLAIN);
    let mut place = Place::new(Platform::default());
    place.apply(&with_load("mart.users"), |_, _| ());
    let described = |text: &str| Vec::from_iter(place.plan(text).iter().map(|it| (it.action(), it.widens())));
    assert_eq!(described(&with_load("hr.staff")), [("set_procedure", true)]);
    assert_eq!(described(policies::PLAIN), [("drop_procedure", false)]);
}
