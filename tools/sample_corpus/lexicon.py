"""The word lists and phrase templates of the sample."""

from typing import NamedTuple


class Noun(NamedTuple):
    english: tuple[str, str]  # singular, plural
    french: tuple[str, str]
    feminine: bool


class Adjective(NamedTuple):
    english: str
    french: list[str]  # masculine, feminine, then their plurals
    precedes: bool  # whether the French form precedes the noun


class Verb(NamedTuple):
    english: tuple[str, str]  # base form, third person singular
    french: list[str]  # je, il, nous, vous, ils


def _parse_nouns(masculine: str, feminine: str) -> list[Noun]:
    def parse_forms(word: str) -> tuple[str, str]:
        singular, _, plural = word.partition("/")
        return singular, plural or singular + "s"

    return [
        Noun(parse_forms(entry.split(":")[0]), parse_forms(entry.split(":")[1]), bool(gender))
        for gender, entries in enumerate((masculine, feminine))
        for entry in entries.split()
    ]


def _parse_adjectives(*entries: str, precedes: bool = False) -> list[Adjective]:
    adjectives = []
    for english, masculine, feminine, *plural in map(str.split, entries):
        forms = [masculine, feminine, plural[0] if plural else masculine + "s", feminine + "s"]
        adjectives.append(Adjective(english, forms, precedes))
    return adjectives


def _parse_verbs(*entries: str) -> list[Verb]:
    return [Verb((base, third), french) for base, third, *french in map(str.split, entries)]


NAMES = {"Paul": False, "Hugo": False, "Louis": False, "Tom": False, "Oscar": False}
NAMES |= {"Marie": True, "Alice": True, "Emma": True, "Julie": True, "Nina": True}
CITIES = ["Paris", "Lyon", "Berlin", "Madrid", "Boston", "Dakar"]

ANIMATE_NOUNS = _parse_nouns(
    "boy:garçon brother:frère friend:ami child/children:enfant neighbour:voisin "
    "student:étudiant uncle:oncle teacher:professeur cat:chat dog:chien",
    "girl:fille sister:sœur aunt:tante actress/actresses:actrice nurse:infirmière",
)
INANIMATE_NOUNS = _parse_nouns(
    "book:livre bicycle:vélo hat:chapeau/chapeaux bag:sac computer:ordinateur "
    "boat:bateau/bateaux coat:manteau/manteaux pencil:crayon plane:avion",
    "car:voiture house:maison table:table chair:chaise shirt:chemise key:clé "
    "dress/dresses:robe scarf/scarves:écharpe plate:assiette box/boxes:boîte",
)
ANIMATE_ADJECTIVES = [
    *_parse_adjectives("young jeune jeune", "little petit petite", precedes=True),
    *_parse_adjectives(
        "happy heureux heureuse heureux",
        "tired fatigué fatiguée",
        "sad triste triste",
        "clever intelligent intelligente",
        "sick malade malade",
        "curious curieux curieuse curieux",
    ),
]
INANIMATE_ADJECTIVES = [
    *_parse_adjectives(
        "small petit petite",
        "big grand grande",
        "old vieux vieille vieux",
        "beautiful beau belle beaux",
        precedes=True,
    ),
    *_parse_adjectives(
        "red rouge rouge",
        "green vert verte",
        "white blanc blanche",
        "black noir noire",
        "blue bleu bleue",
        "yellow jaune jaune",
    ),
]
PREVOCALIC_FORMS = {"vieux": "vieil", "beau": "bel", "ce": "cet", "ma": "mon"}

# English singular and plural, then French masculine, feminine and plural.
DEFINITE = [
    ("the", "the", "le", "la", "les"),
    ("this", "these", "ce", "cette", "ces"),
    ("my", "my", "mon", "ma", "mes"),
    ("our", "our", "notre", "notre", "nos"),
    ("your", "your", "votre", "votre", "vos"),
]
INDEFINITE = ("a", "some", "un", "une", "des")
NUMERALS = {"two": "deux", "three": "trois", "four": "quatre", "five": "cinq"}

BE = ["suis", "est", "sommes", "êtes", "sont"]
LIVE, WORK = _parse_verbs(
    "live lives habite habite habitons habitez habitent",
    "work works travaille travaille travaillons travaillez travaillent",
)
PERCEPTION_VERBS = _parse_verbs(
    "see sees vois voit voyons voyez voient",
    "find finds trouve trouve trouvons trouvez trouvent",
    "like likes aime aime aimons aimez aiment",
)
POSSESSION_VERBS = _parse_verbs(
    "have has ai a avons avez ont",
    "want wants veux veut voulons voulez veulent",
    "buy buys achète achète achetons achetez achètent",
    "sell sells vends vend vendons vendez vendent",
    "choose chooses choisis choisit choisissons choisissez choisissent",
)

LOCATIONS = {
    "the station": "la gare",
    "the train station": "la gare",
    "the hotel": "l'hôtel",
    "the museum": "le musée",
    "the airport": "l'aéroport",
    "the bank": "la banque",
    "the market": "le marché",
    "the school": "l'école",
    "the beach": "la plage",
    "the library": "la bibliothèque",
}
LOCATION_TEMPLATES = {
    "Where is {}?": "Où est {} ?",
    "I am looking for {}.": "Je cherche {}.",
    "We are looking for {}.": "Nous cherchons {}.",
    "Here is {}.": "Voici {}.",
    "{} is far from here.": "{} est loin d'ici.",
    "{} is near here.": "{} est près d'ici.",
    "Excuse me, where is {}?": "Excusez-moi, où est {} ?",
}
ORDERS = {
    "a coffee": "un café",
    "a tea": "un thé",
    "some water": "de l'eau",
    "some bread": "du pain",
    "some cheese": "du fromage",
    "some soup": "de la soupe",
    "an apple": "une pomme",
    "a ticket": "un billet",
}
ORDER_TEMPLATES = {
    "I would like {}.": "Je voudrais {}.",
    "I would like {}, please.": "Je voudrais {}, s'il vous plaît.",
    "We would like {}.": "Nous voudrions {}.",
    "Would you like {}?": "Voulez-vous {} ?",
    "{}, please.": "{}, s'il vous plaît.",
}
# Each is generated alone, and once with each of NAMES as a vocative.
GREETINGS = {
    "Hello": "Bonjour",
    "Good evening": "Bonsoir",
    "Good night": "Bonne nuit",
    "Goodbye": "Au revoir",
    "Thank you": "Merci",
    "Thank you very much": "Merci beaucoup",
    "See you tomorrow": "À demain",
    "See you soon": "À bientôt",
    "Good luck": "Bonne chance",
    "Happy birthday": "Joyeux anniversaire",
    "I do not understand": "Je ne comprends pas",
    "I do not know": "Je ne sais pas",
    "I am hungry": "J'ai faim",
    "It is raining": "Il pleut",
    "It is cold today": "Il fait froid aujourd'hui",
    "How are you?": "Comment allez-vous ?",
    "What time is it?": "Quelle heure est-il ?",
    "Do you speak French?": "Parlez-vous français ?",
}
