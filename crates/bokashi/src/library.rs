//! All of the public Rust API. It wraps the internal crates' types, so that those stay free to change.

use std::fmt;
use std::path::Path;

use bokashi_mask::{BadCell, CellMasker, Conventions};
use bokashi_policy::{Code, Problem, Source};

use bokashi_jobs::project::{Project, read_text};

/// Why something failed, and the way out. It never holds a value or a secret.
#[derive(Debug)]
pub struct Error(String);

/// A valid policy.
pub struct Policy(bokashi_policy::Policy);

/// The secret of the keyed masks. It cannot be printed.
#[derive(Debug, Clone)]
pub struct Key(bokashi_mask::Key);

/// One tag's mask at one tier.
pub struct Masker {
    masker: CellMasker,
    needs_by: bool,
}

impl Policy {
    /// Reads a policy file. `${NAME}` comes from the environment.
    pub fn read(path: impl AsRef<Path>) -> Result<Policy, Error> {
        Policy::named(path.as_ref(), &read_text(path.as_ref()).map_err(Error::of)?)
    }

    /// Reads a policy's text.
    pub fn parse(text: &str) -> Result<Policy, Error> {
        Policy::named(Path::new("policy"), text)
    }

    fn named(path: &Path, text: &str) -> Result<Policy, Error> {
        let (project, problems) = Project::parse(path, text, &[]);
        project.map(|project| Policy(project.policy)).ok_or_else(|| {
            let source = Source::new(path.display().to_string(), text);
            Error(source.render_all(problems.iter().filter(|it| it.is_error()), false).join("\n\n"))
        })
    }

    /// Fails if the policy lacks the tag or the tier, if the mask is `sql`, which only an engine can run, or if it has
    /// `scrub`, which only a copy can.
    pub fn masker(&self, tag: &str, tier: &str, key: &Key) -> Result<Masker, Error> {
        let tag = self.0.tag_named(tag).map_err(Error::of)?;
        let mask = &tag.mask(self.0.tier(tier).map_err(Error::of)?).value;
        if mask.scrubs() {
            let problem = Code::Unsupported.error("the `scrub` mask needs a source whose values it can learn");
            return Err(Error::of(problem.help("run `bokashi copy`, or use another mask")));
        }
        let masker = CellMasker::new(mask, tag.cell_type.as_ref(), &key.0, Conventions::default());
        let masker =
            masker.map_err(|mismatch| Error::of(Code::MaskMismatch.error(mismatch.reason).help(mismatch.help)))?;
        Ok(Masker { masker, needs_by: mask.by().is_some() })
    }
}

impl Key {
    /// From what `BOKASHI_PEPPER` would hold: 16 bytes or more.
    pub fn from_pepper(pepper: impl AsRef<[u8]>) -> Result<Key, Error> {
        bokashi_mask::Key::from_pepper(pepper.as_ref()).map(Key).map_err(|cause| Error(cause.to_string()))
    }

    /// From the 64 digits that `bokashi key export` prints.
    pub fn from_hex(digits: &str) -> Result<Key, Error> {
        bokashi_mask::Key::from_hex(digits).map(Key).map_err(|cause| Error(cause.to_string()))
    }
}

impl Masker {
    /// Masks a value as it would a cell of a CSV file, with `None` for NULL.
    ///
    /// Fails if the mask needs a date or a number and the value is none, or if the mask has a `by`.
    pub fn mask(&self, value: Option<&str>) -> Result<Option<String>, Error> {
        if self.needs_by {
            return Err(Error("this mask has a `by`; give that column's value to `mask_by`".into()));
        }
        self.mask_by(value, None)
    }

    /// The same, with the value of the mask's `by` column in that row.
    pub fn mask_by(&self, value: Option<&str>, by: Option<&str>) -> Result<Option<String>, Error> {
        let masked = self.masker.mask(&[value], &[by][..usize::from(self.needs_by)]);
        let masked =
            masked.map_err(|BadCell { expected, .. }| Error(format!("the value is not a valid {expected}")))?;
        Ok(masked.get(0).map(String::from))
    }
}

impl Error {
    fn of(Problem { message, help, .. }: Problem) -> Error {
        Error(help.map_or(message.clone(), |help| format!("{message}; {help}")))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
