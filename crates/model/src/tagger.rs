//! A BERT or DistilBERT model that labels each token, run on the processor.

use std::error::Error;
use std::ops::Range;
use std::path::Path;

use bokashi_mask::Recognizer;
use bokashi_policy::{Code, Problem};
use candle_core::{D, DType, Device, Module, Tensor};
use candle_nn::{Linear, VarBuilder};
use candle_transformers::models::{bert, distilbert};
use serde_json::Value as Json;
use tokenizers::{Encoding, Tokenizer, TruncationDirection};

pub(crate) const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];
/// In tokens. A longer text is read in windows that overlap, so that each name is whole in one.
const WINDOW: usize = 256;
const OVERLAP: usize = 32;
/// The tokens that start and end a window.
const MARKERS: usize = 2;
/// The weights are read once for so many tokens.
const BATCH: usize = 1024;
/// The chance from which a word is taken for a name. A miss costs more than a lost word.
const LIKELY: f32 = 0.2;
const PEOPLE: [&str; 3] = ["PER", "PERSON", "人名"];

type Failure = Box<dyn Error + Send + Sync>;

enum Encoder {
    Bert(bert::BertModel),
    DistilBert(distilbert::DistilBertModel),
}

pub(crate) struct Tagger {
    tokenizer: Tokenizer,
    /// In tokens of the text.
    window: usize,
    encoder: Encoder,
    classifier: Linear,
    /// The labels that mean a person.
    people: Vec<usize>,
}

impl Tagger {
    pub fn load(folder: &Path) -> Result<Tagger, Problem> {
        let help = format!("give a BERT or DistilBERT model for token classification, with {}", FILES.join(", "));
        if let Some(missing) = FILES.iter().map(|it| folder.join(it)).find(|it| !it.is_file()) {
            return Err(Code::CannotRead.error(format!("there is no file {}", missing.display())).help(help));
        }
        Tagger::read(folder).map_err(|cause| {
            // candle may add a backtrace.
            let cause = cause.to_string();
            Code::MalformedFile
                .error(format!("it cannot be used: {}", cause.lines().next().unwrap_or_default()))
                .help(help)
        })
    }

    fn read(folder: &Path) -> Result<Tagger, Failure> {
        let [config, tokenizer, weights] = FILES.map(|it| folder.join(it));
        let text = std::fs::read_to_string(config)?;
        let config: Json = serde_json::from_str(&text)?;
        let labels = config["id2label"].as_object().ok_or("its config.json lists no labels")?;
        let is_person = |label: &Json| {
            let name = label.as_str().unwrap_or_default().rsplit('-').next().unwrap_or_default();
            PEOPLE.iter().any(|it| it.eq_ignore_ascii_case(name))
        };
        let people = labels.iter().filter(|(_, label)| is_person(label)).filter_map(|(id, _)| id.parse().ok());
        let people = Vec::from_iter(people.filter(|id| *id < labels.len()));
        if people.is_empty() {
            return Err(format!("none of its labels is {}", PEOPLE.join(" or ")).into());
        }
        let positions = config["max_position_embeddings"].as_u64().map_or(WINDOW, |it| it as usize);
        if positions < 2 * OVERLAP {
            return Err(format!("it reads fewer than {} tokens at once", 2 * OVERLAP).into());
        }
        let mut tokenizer = Tokenizer::from_file(tokenizer)?;
        // With its own truncation, the tokenizer would stop reading after the first window.
        tokenizer.with_padding(None).with_truncation(None)?;
        let weights = VarBuilder::from_buffered_safetensors(std::fs::read(weights)?, DType::F32, &Device::Cpu)?;
        let has_heads =
            ["num_attention_heads", "n_heads"].iter().any(|it| config[it].as_u64().is_some_and(|it| it > 0));
        let (encoder, width) = match config["model_type"].as_str().filter(|_| has_heads) {
            Some("bert") => {
                let config: bert::Config = serde_json::from_str(&text)?;
                (Encoder::Bert(bert::BertModel::load(weights.clone(), &config)?), config.hidden_size)
            }
            Some("distilbert") => {
                let config: distilbert::Config = serde_json::from_str(&text)?;
                (Encoder::DistilBert(distilbert::DistilBertModel::load(weights.clone(), &config)?), config.dim)
            }
            _ => return Err(format!("its type is {}", config["model_type"]).into()),
        };
        let classifier = candle_nn::linear(width, labels.len(), weights.pp("classifier"))?;
        let tagger = Tagger { tokenizer, window: positions.min(WINDOW) - MARKERS, encoder, classifier, people };
        // Parts that do not fit each other show now, before any row moves.
        tagger.find(&["Ann wrote."])?;
        Ok(tagger)
    }

    /// For each token of each window, the chance of each label. The last window is the longest.
    fn chances(&self, windows: &[(usize, Encoding)]) -> Result<Vec<Vec<Vec<f32>>>, Failure> {
        let shape = (windows.len(), windows.last().map_or(0, |it| it.1.len()));
        let padded = |part: fn(&Encoding) -> &[u32]| {
            let cells =
                windows.iter().flat_map(|it| part(&it.1).iter().copied().chain(std::iter::repeat(0)).take(shape.1));
            Tensor::from_vec(Vec::from_iter(cells), shape, &Device::Cpu)
        };
        let (ids, is_token) = (padded(Encoding::get_ids)?, padded(Encoding::get_attention_mask)?);
        let states = match &self.encoder {
            Encoder::Bert(model) => model.forward(&ids, &ids.zeros_like()?, Some(&is_token))?,
            // This one is told which tokens to ignore.
            Encoder::DistilBert(model) => {
                model.forward(&ids, &is_token.eq(0u32)?.reshape((shape.0, 1, 1, shape.1))?)?
            }
        };
        Ok(candle_nn::ops::softmax(&self.classifier.forward(&states)?, D::Minus1)?.to_vec3()?)
    }

    fn find(&self, texts: &[&str]) -> Result<Vec<Vec<Range<usize>>>, Failure> {
        let mut windows = Vec::new();
        for (at, text) in texts.iter().enumerate() {
            let mut first = self.tokenizer.encode(*text, false)?;
            first.truncate(self.window, OVERLAP, TruncationDirection::Right);
            for window in first.take_overflowing().into_iter().chain([first]).filter(|it| !it.is_empty()) {
                windows.push((at, self.tokenizer.post_process(window, None, true)?));
            }
        }
        windows.sort_by_key(|it| it.1.len());
        let (mut found, mut rest) = (vec![Vec::new(); texts.len()], &windows[..]);
        while !rest.is_empty() {
            let count = rest.iter().zip(1..).take_while(|(it, count)| it.1.len() * count <= BATCH).count();
            let (batch, others) = rest.split_at(count.max(1));
            for ((text, window), chances) in batch.iter().zip(self.chances(batch)?) {
                found[*text].extend(self.names(window, &chances));
            }
            rest = others;
        }
        Ok(found)
    }

    /// A word goes by its first token, as it did when the model was trained.
    fn names(&self, window: &Encoding, chances: &[Vec<f32>]) -> Vec<Range<usize>> {
        let (mut names, mut previous, mut is_name) = (Vec::<Range<usize>>::new(), None, false);
        for ((word, &(start, end)), chances) in window.get_word_ids().iter().zip(window.get_offsets()).zip(chances) {
            if std::mem::replace(&mut previous, *word) != *word {
                is_name = word.is_some() && self.people.iter().map(|&at| chances[at]).sum::<f32>() > LIKELY;
                names.extend(is_name.then_some(start..end));
            } else if let Some(name) = names.last_mut().filter(|_| is_name) {
                name.end = end;
            }
        }
        names
    }
}

impl Recognizer for Tagger {
    fn people(&self, texts: &[&str]) -> Option<Vec<Vec<Range<usize>>>> {
        // Its errors could quote a text.
        self.find(texts).ok()
    }
}
