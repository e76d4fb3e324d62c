"""Writes the Inspect logs beside this file, from a scripted model. Needs inspect-ai."""

import shutil
import tempfile

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import f1, match


def scripted_model(mistake):
    def reply(messages, *_):
        number = int(messages[-1].text.split()[0])
        output = ModelOutput.from_content("mockllm/model", str(2 * number + mistake * (number % 2)))
        output.usage = ModelUsage(input_tokens=10, output_tokens=2, total_tokens=12)
        return output

    return get_model("mockllm/model", custom_outputs=reply, memoize=False)


for name, mistake in (("production.eval", 0), ("candidate.json", 1)):
    samples = [Sample(f"{number} doubled?", target=str(2 * number)) for number in (1, 2)]
    task = Task(dataset=samples, scorer=[match(numeric=True), f1()], name="doubles", epochs=2)
    with tempfile.TemporaryDirectory() as folder:
        [log] = eval(task, model=scripted_model(mistake), log_dir=folder, log_format=name.split(".")[1])
        shutil.copy(log.location, name)
