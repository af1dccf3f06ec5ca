//! The facts about a person that an outsider may know too, and that can together single someone out.

use std::sync::LazyLock;

use regex_automata::meta::{BuildError, Regex};

use super::words::{phrases, regex, words};

/// Each ends a column's name, but for a word that says how it is written.
const TRAITS: [(Trait, &str, &str); 3] = [
    (
        Trait::Personal,
        "birth (date|day|dt|ymd|year|month)|(date|year|month) of birth|dob|birth|born( on| at| in)?|seinen gappi|age|nenrei|gender|sex|seibetsu|ethnic(ity)?|race|nationality|citizenship|marital( status)?|occupation|profession",
        "生年月日|誕生日|生年|生まれ年|年齢|年代|性別|国籍|職業|配偶者の?有無|婚姻状況",
    ),
    (
        Trait::Address,
        "post(al)? (code|cd|no|area)|postal|zip|yuu?bin( bangou?| no)?|address|addr|juu?sho",
        "郵便番号|住所",
    ),
    (
        Trait::Other,
        "city|town|municipality|county|province|prefecture|pref|region|district|country|(home|address|billing|shipping) state|birth place|place of birth|todou?fuken|job title|education( level)?",
        "都道府県|市区町村|居住地|出身地|地域|役職|学歴",
    ),
];
const FORMS: &str = " ?(code|cd|kbn|name|group|range|band|prefix|コード|区分|名|層)$";
/// These ages and addresses are no person's.
const OTHERS: &str = r"\b(max|min|cache|account|ip|mac|e ?mail|mail|wallet|web|aws|cloud)\b";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trait {
    /// Only people have it, so it shows its table to be of people.
    Personal,
    /// Its beginning is a wider area.
    Address,
    Other,
}

struct Patterns {
    traits: Vec<(Trait, Regex)>,
    forms: Regex,
    others: Regex,
}

static PATTERNS: LazyLock<Result<Patterns, Box<BuildError>>> = LazyLock::new(|| {
    let ending = |(own, latin, japanese)| Ok((own, regex(&format!("(?:{})$", phrases(latin, japanese)))?));
    let traits = TRAITS.into_iter().map(ending).collect::<Result<_, Box<BuildError>>>()?;
    Ok(Patterns { traits, forms: regex(FORMS)?, others: regex(OTHERS)? })
});

impl Trait {
    /// By the name of a column or of a tag.
    pub fn named(name: &str) -> Option<Trait> {
        let (Patterns { traits, forms, others }, name) = (PATTERNS.as_ref().ok()?, words(name));
        let core = &name[..forms.find(&name).map_or(name.len(), |it| it.start())];
        let fits = |pattern: &Regex| pattern.is_match(&name) || pattern.is_match(core);
        traits.iter().find(|(_, it)| fits(it)).filter(|_| !others.is_match(&name)).map(|(own, _)| *own)
    }
}
