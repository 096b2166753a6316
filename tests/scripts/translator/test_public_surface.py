"""What later releases must keep. Add to these lists freely; change or remove nothing."""

from scripts.translator import options
from scripts.translator.config import PRESETS, SETTINGS
from tests.test_public_surface import flags

SETTING_NAMES = (
    "data train_prefix dev_prefix src tgt source_column target_column held_out tokens "
    "vocabulary_size min_count source_vocabulary target_vocabulary max_length cell num_units "
    "num_layers feeding_layers dropout word_dropout label_smoothing batch_size epochs "
    "learning_rate warmup_steps steady_epochs decay clip_norm seed save_every validate_every "
    "precision patience max_steps max_minutes average beam_width length_penalty bleu_tokenizer "
    "token_reward weight_decay ensemble"
)
SETTING_FLAGS = " ".join(f"--{name.replace('_', '-')}" for name in SETTING_NAMES.split())
DEVICE = "--device --npu-mode"
SEARCH = "--checkpoint --beam-width --length-penalty --token-reward"
COMMANDS = {
    "train": f"RUN {DEVICE} --preset --config --init-from --replicas {SETTING_FLAGS}",
    "translate": f"RUN FILE {DEVICE} {SEARCH} --output --plots --n-best --source-column",
    "evaluate": (
        f"RUN SOURCE REFERENCE {DEVICE} {SEARCH} --bleu-tokenizer --source-column --target-column"
    ),
    "export": f"RUN FOLDER {SEARCH}",
    "speed": f"RUN {DEVICE} --batches --rounds",
}


def test_the_commands_and_their_arguments():
    _, commands = options.parsers()
    assert commands.keys() == COMMANDS.keys()
    for name, parser in commands.items():
        words = COMMANDS[name].split()
        assert flags(parser) == {word for word in words if word.startswith("--")}
        positions = [action.metavar for action in parser._actions if not action.option_strings]
        assert positions == [word for word in words if word.isupper()]


def test_the_settings_and_presets():
    assert set(SETTINGS) == set(SETTING_NAMES.split())
    assert set(PRESETS) == {"toy", "small", "enja", "enja-hour", "large"}
