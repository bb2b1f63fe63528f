import random

import pytest

from nmt_core.formats.messages import translate_messages
from nmt_core.text.inline_codes import CODE_MARKER, Segment
from tests.documents.message_doubles import create_lookup_translator, create_text, reverse_words
from tests.translation.doubles import make_scripted_translator


def translate_message(message, translate):
    [translation] = translate_messages([Segment(message)], translate)
    return translation.text


@pytest.mark.parametrize(
    ("label", "model_input", "model_output", "expected"),
    [
        ("&Open the file", "Open the file", "Ouvrir le fichier", "&Ouvrir le fichier"),
        ("Close the _window", "Close the window", "Fermer la fenêtre", "_Fermer la fenêtre"),
        ("E&xit", "Exit", "Quitter", "&Quitter"),
        ("Cu_t", "Cut", "Extraire", "Ex_traire"),
        ("O&K", "OK", "Valider", "&Valider"),
        ("&Edit", "Edit", "Édition", "É&dition"),
        ("Last &tab", "Last tab", "Autre table", "Autre &table"),
        ("&Save %s", "Save %s", "%s garder", "%s &garder"),
        ("&Open\tCtrl+O", "Open", "Ouvrir", "&Ouvrir\tCtrl+O"),
        ("Cut && &Paste", "Cut && Paste", "Couper && coller", "Cou&per && coller"),
        ("&Open...", "Open...", "打开...", "打开(&O)..."),
        ("打开(&O)", "打开", "Open", "&Open"),
    ],
)
def test_label_keeps_one_accelerator(label, model_input, model_output, expected):
    translate = create_lookup_translator({model_input: model_output})
    assert translate_message(label, translate) == expected


@pytest.mark.parametrize(
    "message",
    [
        *("R&D costs", "Drag&Drop here", "Terms & conditions", "You can&rsquo;t", "Set file_name"),
        *("Use _this_ word", "An _emphasized text_", "Call _init first.", "Set HOME_DIR"),
        "See https://example.com/?a=1&lang",
    ],
)
def test_other_ampersands_and_underscores_reach_the_model(message):
    translate = create_lookup_translator({message: f"{message} x"})
    assert translate_message(message, translate) == f"{message} x"


@pytest.mark.parametrize(
    "message",
    [
        *("MMM d, yyyy", "dd/MM/yyyy HH:mm:ss", "h:mm a", "EEEE, MMMM d 'at' h:mm AP", "yyyyMMdd"),
        *("MMMM Do YYYY [at] H:mm", "yyyy-MM-ddTHH:mm:ssZ", "%Y-%m-%dT%H:%M:%SZ", "%b %_d, %Y"),
        *("F j, Y", "yyyy年M月d日", "Ctrl+Shift+Home"),
    ],
)
def test_date_patterns_and_key_sequences_are_copied(message):
    assert translate_message(message, create_lookup_translator({})) == message


@pytest.mark.parametrize(
    "message", ["Add", "May", "Do", "Yes", "A day", "Hmm", "y a", "Date (dd/MM)", "%B %d at %H:%M"]
)
def test_words_that_resemble_date_patterns_are_translated(message):
    translate = create_lookup_translator({message: f"{message} x"})
    assert translate_message(message, translate) == f"{message} x"


@pytest.mark.parametrize(
    "placeholder",
    [
        *('$t(menu.open, {"n": 2})', "$USER$", "$1", "%<size>.2f", "%{name}", "%1", "%L2", "%10"),
        *("%n", "%name%", "@:menu.open", ":name", "{{name}}", "{{a | b}}", "''{name}''", "'{'"),
    ],
)
def test_named_placeholder_is_hidden_from_the_model_and_may_move(placeholder):
    translator = make_scripted_translator(lambda text: " ".join(text.split()[::-1]))
    translation = translate_message(f"see {placeholder} for %s now", translator.translate_segments)
    assert translation == f"now %s for {placeholder} see"
    [model_input] = translator.model.engine.source_texts
    assert "".join(filter(str.isalnum, model_input)) == "seefornow"


@pytest.mark.parametrize(
    ("message", "model_input", "model_output", "expected"),
    [
        ("Of {name}", "Of {name}", "L'ami d'{name}", "L’ami d’{name}"),
        ("It's {name}", "It's {name}", "C'est {name}", "C'est {name}"),
        ("It''s {name}", "It's {name}", "C'est {name}", "C’est {name}"),
        ("Open {0}", "Open {0}", "L'ouvrir {0}", "L’ouvrir {0}"),
        ("Of $A$", f"Of {CODE_MARKER}", f"D'{CODE_MARKER}", "D'$A$"),
    ],
)
def test_apostrophe_never_quotes_an_argument(message, model_input, model_output, expected):
    translate = create_lookup_translator({model_input: model_output})
    assert translate_message(message, translate) == expected


def test_plural_forms_between_bars_keep_their_order():
    assert translate_message("no cars | {n} cars", reverse_words) == "cars no | cars {n}"


@pytest.mark.parametrize("output", ["a | b", "@:key", "$t(key)", "{x}", "a\nb", "<b>x</b>", "%n"])
def test_translation_that_adds_syntax_is_discarded(output):
    assert translate_message("Text", create_lookup_translator({"Text": output})) == "Text"


def test_identity_translator_reproduces_random_messages():
    generator = random.Random(0)
    words = ("&Open", "_new", "it''s", "l'{a}", "%1", "$t(a)", "|", "\n", "'{'", "<b>", "%s", "MM")
    messages = [Segment(create_text(generator, words)) for _ in range(500)]
    assert translate_messages(messages, list) == messages
