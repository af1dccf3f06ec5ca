"""Runs in Presidio's own environment. Reads texts as JSON, and prints what it finds and how long that takes."""

import json
import sys
import time
from typing import Any

from presidio_analyzer import AnalyzerEngine, RecognizerRegistry
from presidio_analyzer.nlp_engine import NlpEngineProvider
from presidio_analyzer.predefined_recognizers import (
    CreditCardRecognizer,
    EmailRecognizer,
    PhoneRecognizer,
    SpacyRecognizer,
)

# Dates, URLs and nationalities are left out, since no set counts them as personal.
ENTITIES = "PERSON LOCATION EMAIL_ADDRESS PHONE_NUMBER CREDIT_CARD IBAN_CODE IP_ADDRESS US_SSN US_DRIVER_LICENSE"
THRESHOLD = 0.4


def japanese() -> Any:
    """Presidio has no Japanese of its own, so it gets GiNZA, and its recognizers that need no language."""
    places = dict.fromkeys(["City", "Province", "Postal_Address"], "LOCATION")
    configuration = {
        "nlp_engine_name": "spacy",
        "models": [{"lang_code": "ja", "model_name": "ja_ginza"}],
        "ner_model_configuration": {"model_to_presidio_entity_mapping": {"Person": "PERSON", **places}},
    }
    registry = RecognizerRegistry(supported_languages=["ja"])
    for kind in [SpacyRecognizer, EmailRecognizer, CreditCardRecognizer]:
        registry.add_recognizer(kind(supported_language="ja"))
    registry.add_recognizer(PhoneRecognizer(supported_language="ja", supported_regions=["JP"]))
    engine = NlpEngineProvider(nlp_configuration=configuration).create_engine()
    return AnalyzerEngine(registry=registry, nlp_engine=engine, supported_languages=["ja"])


def main() -> None:
    language, texts = json.load(sys.stdin)
    analyzer = japanese() if language == "ja" else AnalyzerEngine()
    # Its check of addresses would download the list of public suffixes.
    sys.modules["tldextract"].extract = sys.modules["tldextract"].TLDExtract(suffix_list_urls=())  # type: ignore[attr-defined]
    entities = [it for it in ENTITIES.split() if it in analyzer.get_supported_entities(language)]
    started, spans = time.perf_counter(), []
    for text, artifacts in analyzer.nlp_engine.process_batch(texts, language, batch_size=64):
        found = analyzer.analyze(text, language, entities, score_threshold=THRESHOLD, nlp_artifacts=artifacts)
        spans.append([(it.start, it.end, it.entity_type == "PERSON") for it in found])
    json.dump([spans, time.perf_counter() - started], sys.stdout)


if __name__ == "__main__":
    main()
