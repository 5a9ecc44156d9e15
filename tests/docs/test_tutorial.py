"""The commands of the tutorial and the recipes run, and print what those show."""

from tests.docs.console import follow, steps_of


async def test_a_user_with_only_edit_follows_the_tutorial(tmp_path):
    steps = steps_of("tutorial.md")
    commands = [command for command, _ in steps]
    assert commands[1] == "kubectl config use-context engineer"
    assert len(commands) > 10
    assert not any("context" in each for each in commands[2:])
    await follow(steps, tmp_path)
    assert "80E01801" in (tmp_path / "resnet-timeline.html").read_text()


async def test_the_sweep_and_the_maintenance_recipes(tmp_path):
    steps = steps_of("recipes.md")
    assert len(steps) > 10
    await follow(steps, tmp_path)
