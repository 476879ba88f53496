"""A molecule as a graph: the features of its atoms and bonds, and its scaffold. It needs RDKit."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Any

import numpy as np

try:
    from rdkit import Chem, rdBase
    from rdkit.Chem import rdMolDescriptors, rdPartialCharges
    from rdkit.Chem.Scaffolds import MurckoScaffold
except ImportError as error:
    raise ImportError("Molecules need RDKit: pip install 'kerasgx[chem]'") from error

MAX_ATOMS, _MAX_CHARACTERS = 1_000, 10_000

_ELEMENTS = ("C", "N", "O", "S", "F", "Cl", "Br", "I", "P", "B", "Si", "Se", "Na", "K", "H")
_GROUPS = {
    **{f"hydrogens = {n}": f"[H{n}]" for n in range(4)},
    **{f"neighbours = {n}": f"[D{n}]" for n in range(1, 5)},
    **{f"ring size = {n}": f"[r{n}]" for n in range(3, 8)},
    "in two rings": "[R{2-}]",
    "aromatic": "a",
    "sp": "[^1]",
    "sp2": "[^2]",
    "sp3": "[^3]",
    "positive": "[+{1-}]",
    "negative": "[-{1-}]",
    "donor": "[#7,#8,#16;!H0]",
    "acceptor": "[#8,$([nX2]),$([NX1]),$([NX2])]",
    "acid": "[$([OH,O-][C,S,P]=O),$([nH]1nnnc1),$([nH]1nncn1),$([NH](S(=O)=O)C=O)]",
    "base": "[$([NX3;!$(N[C,S,P]=[O,S,N]);!$(Na);!$(N[N,O]);!$(NC=C);!$(NC#N)]),$([NX2]=[CX3]N)]",
}
_AMOUNTS = ("mass", "partial charge", "logP part", "refractivity part", "polar area")
ATOM_FEATURES = (*(f"element = {x}" for x in (*_ELEMENTS, "other")), *_GROUPS, "chiral", *_AMOUNTS)
_ORDERS = {1.0: 0, 2.0: 1, 3.0: 2, 1.5: 3}
BOND_FEATURES = (
    *(f"bond = {name}" for name in ("single", "double", "triple", "aromatic")),
    *("conjugated", "ring bond", "cis", "trans"),
)
_SUBSTRUCTURES = 400
_DESCRIPTORS = (
    *("MolWt", "MolLogP", "MolMR", "TPSA", "LabuteASA", "FractionCSP3", "HeavyAtomCount"),
    *("NumHDonors", "NumHAcceptors", "NumRotatableBonds", "NumHeteroatoms", "NHOHCount", "NOCount"),
    *("RingCount", "NumAromaticRings", "NumSaturatedRings", "NumAromaticHeterocycles"),
    *("HallKierAlpha", "Chi1v", "Kappa2", "fr_COO", "fr_NH0", "fr_NH1", "fr_NH2", "fr_halogen"),
)
_CIS = (Chem.BondStereo.STEREOZ, Chem.BondStereo.STEREOCIS)
_TRANS = (Chem.BondStereo.STEREOE, Chem.BondStereo.STEREOTRANS)


def read_molecule(smiles: str) -> Any:
    """Reads a SMILES with RDKit. Text after a space, which RDKit takes for a name, is refused."""
    if not isinstance(smiles, str):
        raise TypeError(f"A SMILES must be a string. Received: {smiles!r:.100}")
    text, molecule = smiles.strip(), None
    if text.isascii() and len(text) <= _MAX_CHARACTERS and re.fullmatch(r"\S+( \|.*\|)?", text):
        with rdBase.BlockLogs():
            molecule = Chem.MolFromSmiles(text)
    if molecule is None or not molecule.GetNumAtoms():
        raise ValueError(f"RDKit cannot read the SMILES {smiles!r:.100}.")
    if molecule.GetNumAtoms() > MAX_ATOMS:
        raise ValueError(f"A molecule may have {MAX_ATOMS:,} atoms. Received: {smiles!r:.100}")
    return molecule


@cache
def _patterns() -> list[Any]:
    symbols = Chem.GetPeriodicTable()
    numbers = [f"#{symbols.GetAtomicNumber(symbol)}" for symbol in _ELEMENTS]
    elements = [*(f"[{number}]" for number in numbers), f"[!{';!'.join(numbers)}]"]
    return [Chem.MolFromSmarts(pattern) for pattern in (*elements, *_GROUPS.values())]


def molecule_arguments(smiles: str) -> dict[str, Any]:
    """The arguments of a molecule's `Graph`. The nodes are the atoms, in their written order."""
    molecule = read_molecule(smiles)
    bonds = [molecule.GetBondWithIdx(index) for index in range(molecule.GetNumBonds())]
    of_bonds = np.zeros((len(bonds), len(BOND_FEATURES)), np.float32)
    for row, bond in zip(of_bonds, bonds, strict=True):
        row[_ORDERS.get(bond.GetBondTypeAsDouble(), 0)] = 1
        stereo = bond.GetStereo()
        row[len(_ORDERS) :] = (
            bond.GetIsConjugated(),
            bond.IsInRing(),
            stereo in _CIS,
            stereo in _TRANS,
        )
    return {
        "features": _atom_features(molecule),
        "edges": [(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in bonds],
        "directed": False,
        "edge_features": of_bonds,
        "feature_names": ATOM_FEATURES,
        "edge_feature_names": BOND_FEATURES,
        "smiles": smiles.strip(),
    }


def _atom_features(molecule: Any) -> np.ndarray:
    count = molecule.GetNumAtoms()
    features = np.zeros((count, len(ATOM_FEATURES)), np.float32)
    for column, pattern in enumerate(_patterns()):
        if matches := molecule.GetSubstructMatches(pattern, uniquify=False, maxMatches=count):
            features[np.array(matches), column] = 1
    rdPartialCharges.ComputeGasteigerCharges(molecule)
    atoms = (molecule.GetAtomWithIdx(index) for index in range(count))
    of_atoms = [
        (x.GetChiralTag() != 0, np.log(x.GetMass() or 1), x.GetDoubleProp("_GasteigerCharge"))
        for x in atoms
    ]
    parts = (
        rdMolDescriptors._CalcCrippenContribs(molecule),
        rdMolDescriptors._CalcTPSAContribs(molecule),
    )
    # Gasteiger's method has no parameters for some elements, and then gives no number.
    features[:, len(_patterns()) :] = np.nan_to_num(
        np.column_stack([of_atoms, *parts]), posinf=0, neginf=0
    )
    return features


def canonical(smiles: str) -> str:
    """One spelling for all SMILES of a molecule."""
    return str(Chem.MolToSmiles(read_molecule(smiles)))


def scaffold(smiles: str) -> str:
    """The SMILES of a molecule's rings and the chains between them (Bemis and Murcko, 1996).

    A molecule with no ring is its own scaffold.
    """
    molecule = read_molecule(smiles)
    Chem.RemoveStereochemistry(molecule)
    return str(MurckoScaffold.MurckoScaffoldSmiles(mol=molecule) or Chem.MolToSmiles(molecule))


def substructures(smiles: Sequence[str]) -> Any:
    """A sparse row for each SMILES, with the counts of all its substructures of Morgan radius 2."""
    from sklearn.feature_extraction import DictVectorizer

    return DictVectorizer().fit_transform(_morgan_counts(list(map(read_molecule, smiles))))


def _morgan_counts(molecules: Sequence[Any]) -> list[dict[int, int]]:
    from rdkit.Chem import rdFingerprintGenerator

    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2)
    return [morgan.GetSparseCountFingerprint(one).GetNonzeroElements() for one in molecules]


def descriptions(seen: Sequence[str], others: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Describes each SMILES by whole-molecule descriptors and counts of Morgan substructures.

    The substructures, of radius 2, are the commonest among the `seen`, and each has its own column.
    """
    from rdkit.Chem import Descriptors

    molecules = [read_molecule(smiles) for smiles in (*seen, *others)]
    counts = _morgan_counts(molecules)
    common = Counter(chain.from_iterable(counts[: len(seen)])).most_common(_SUBSTRUCTURES)
    columns = {key: column for column, (key, _) in enumerate(common)}
    prints = np.zeros((len(molecules), len(columns)))
    for row, own in zip(prints, counts, strict=True):
        for key in own.keys() & columns.keys():
            row[columns[key]] = own[key]
    functions = [getattr(Descriptors, name) for name in _DESCRIPTORS]
    values = np.hstack([[[function(one) for function in functions] for one in molecules], prints])
    return values[: len(seen)], values[len(seen) :]
