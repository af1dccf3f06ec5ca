use bokashi_mask::Type;

use super::*;
use crate::kind_named;

fn finding(name: &str, ty: &Type, values: &[&str]) -> Option<Finding> {
    let (table, column) = name.split_once('.').unwrap_or_default();
    let values = Vec::from_iter(values.iter().map(|it| it.to_string()));
    assess(&Subject { table, column, ty, values: &values, is_among_people: false })
}

/// Each of `names` is `table.column`.
#[track_caller]
fn expect(kind: Option<Kind>, names: &str) {
    let found = names.split(' ').map(|name| (name, finding(name, &Type::TEXT, &[]).map(|it| it.kind)));
    assert_eq!(Vec::from_iter(found.filter(|(_, found)| *found != kind)), []);
}

#[test]
fn the_last_telling_word_is_the_head() {
    expect(Some(Email), "t.address_email t.email_address customers.MAIL_ADDRESS t.email_normalized t.メールアドレス１");
    expect(Some(Phone), "t.billing_address_phone t.contact_number customers.tel2 t.phone_office t.自宅ＴＥＬ");
    expect(Some(Name), "t.shipping_address_first_name t.name_on_card t.name_of_applicant customers.ｼﾒｲ_氏名");
    expect(Some(Address), "customers.building_name users.street_name customers.juusho 会員.住所カナ orders.address");
    expect(Some(Address), "job_applications.street_address users.custom_fields_city t.ship_to_address orders.city");
    expect(Some(IpAddress), "users.last_login_ip t.IPv4Address");
    expect(None, "t.billing_address_company users.email_marketing users.name_of_school customers.building_permits");
}

#[test]
fn a_fact_about_a_personal_thing_is_not_that_thing() {
    expect(None, "users.email_verified_at users.is_mobile users.address_id users.user_hasPassword users.last_login");
    expect(None, "users.credit_card_amount users.credit_card_type users.number_of_addresses users.hide_phone");
    expect(None, "users.password_changed_at users.email_template_name users.phone_count t.next_page_token");
    expect(None, "会員.メール配信フラグ 会員.電話番号有無 会員.パスワード更新日 会員.クレジットカード利用額");
}

#[test]
fn a_name_is_its_nearest_nouns() {
    expect(Some(Name), "customers.name group_users.name users.display_name users.inviter_name orders.customer_name");
    expect(Some(Name), "users.attributes_name customer.c_name t.created_by_name 受注.紹介者名 m_kokyaku.kokyaku_nm");
    expect(None, "genre.name products.name products.名前 products.note user_groups.name surveys.name t.widget_name");
    expect(None, "customers.company_name customers.action_name customers.商品名 t.school_full_name 受注.配送業者名");
}

#[test]
fn a_things_full_name_and_a_ledgers_account_are_nobodys() {
    expect(None, "departments.full_name gl_detail.account_no journal_lines.account_name");
    expect(None, "plans.product_family_name users.custom_fields_name t.step_send_email");
    expect(Some(Name), "t.customer_first t.created_by_last");
    expect(Some(Name), "team_members.full_name t.full_name");
    expect(Some(BankAccount), "payouts.account_number journal_lines.bank_account_number");
}

#[test]
fn words_that_run_together_are_parted_only_if_all_are_known() {
    expect(Some(PostalCode), "t.billingpostalcode t.SHIPPINGZIP");
    expect(Some(Email), "t.customeremail t.contactEmailAddress");
    expect(Some(BirthDate), "t.DateOfBirth t.dateofbirth");
    expect(None, "users.shipped users.shipment users.hostname users.emailverified users.hotel");
}

#[test]
fn what_signs_someone_in_or_points_at_them_is_found() {
    expect(Some(Credential), "t.session_id t.invitation_code api_clients.key django_session.session_data t.招待コード");
    expect(Some(Credential), "invitations.code t.apiKey users.password_hash user_sessions.sid");
    expect(Some(Username), "t.github_id t.GitHubLogin users.linkedin t.profile_url identities.uid t.approved_by");
    expect(Some(FreeText), "t.file_name t.original_filename t.添付ファイル名 t.user_agent visits.note");
    expect(Some(Name), "posts.author 稟議.承認者");
    expect(Some(IdNumber), "t.device_id t.idfa");
    expect(None, "settings.key products.code t.sort_by t.order_by");
    assert!(finding("users.reset_password_token", &Type::TEXT, &[]).is_some_and(|it| it.is_sure()));
}

#[test]
fn pay_and_traits_are_found_even_as_flags() {
    expect(Some(Income), "workers.annual_base_pay t.pay_rate staff.total_compensation");
    expect(Some(Sensitive), "users.has_disability t.hispanic_or_latino t.citizenship_status 社員.妊娠フラグ");
    expect(None, "products.is_maternity users.has_photo t.compensation_plan_id");
}

#[test]
fn a_surrogate_key_to_a_person_is_left_to_its_table() {
    let uuid = "0b0e4a52-7f0c-4d55-9d0e-0a8d0c1f2e3a";
    assert_eq!(finding("t.created_by", &Type::TEXT, &["1", "27"]), None);
    assert_eq!(finding("t.created_by", &Type::TEXT, &[uuid]), None);
    assert_eq!(finding("t.device_id", &Type::TEXT, &["1", "27"]), None);
    assert!(finding("t.created_by", &Type::TEXT, &["1", "pdubois"]).is_some());
    assert!(finding("t.device_id", &Type::TEXT, &[uuid]).is_some());
    assert!(finding("t.github_id", &Type::TEXT, &["583231"]).is_some());
}

#[test]
fn a_persons_area_is_doubtful_until_its_values_can_be_judged() {
    expect(Some(Address), "customers.country orders.billing_state addresses.province_code 会員.都道府県");
    expect(None, "products.country orders.state users.approval_state");
    assert_eq!(finding("customers.country", &Type::TEXT, &["JP", "GB"]), None);
}

#[test]
fn an_area_is_someone_s_beside_the_rest_of_their_address_or_their_ip_address() {
    let last = |table, columns: &str| {
        crate::assess_table(table, columns.split(' ').map(|it| (it, &Type::TEXT, &[][..]))).pop().flatten().is_some()
    };
    assert!(last("contacts", "other_street other_state") && last("events", "ip_address city"));
    assert!(last("events", "ip_address country_code") && !last("subscriptions", "customer_zip state"));
    assert!(!last("contacts", "other_street approval_state") && !last("events", "ip_address state"));
}

#[test]
fn a_word_that_may_be_a_value_says_nothing_outside_a_table() {
    assert_eq!(["Twitter", "Owner", "United State", "Title"].map(kind_named), [None; 4]);
    assert_eq!(["email_fake", "Phone (work)"].map(kind_named), [Some(Email), Some(Phone)]);
}

#[test]
fn catalogues_keys_and_ledgers_are_known() {
    let subject = |table, column| Subject { table, column, ty: &Type::TEXT, values: &[], is_among_people: false };
    assert!(is_catalogue(&subject("genre", "name")) && is_catalogue(&subject("orders", "productname")));
    assert!(
        !is_catalogue(&subject("customer_settings", "name"))
            && is_catalogue(&subject("order_paymenteventtype", "code"))
    );
    assert!(is_key("userid") && is_code("orderStatus") && records_migrations("schema_migrations"));
}

#[test]
fn any_mixture_of_words_is_read_without_a_panic() {
    let pieces = ["", "name", "_", "カナ", "の", "İ", "s", "of ", "名", "Ip", "〒", "é", "value", "no"];
    for (a, b) in pieces.iter().flat_map(|a| pieces.iter().map(move |b| (a, b))) {
        for c in pieces {
            let found = finding(&format!("users.{a}{b}{c}"), &Type::TEXT, &[]);
            assert!(found.is_none_or(|it| it.confidence <= 90));
        }
    }
    assert_eq!(finding(&format!("t.{}", "id".repeat(5000)), &Type::TEXT, &[]), None);
}
