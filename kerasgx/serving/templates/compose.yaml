# TF Serving and the gateway before it. See README.txt.
name: kerasgx-{{ name | lower }}
services:
  model:
    image: tensorflow/serving
    environment:
      MODEL_NAME: "{{ name }}"
    volumes: ["..:/models/{{ name }}:ro"]
    ports: ["127.0.0.1:8500:8500", "127.0.0.1:8501:8501"]
  gateway:
    build:
      context: ${KERASGX_SOURCE:?Set it to the folder of kerasgx's source}
      dockerfile_inline: |
        FROM python:3.14-slim
        COPY pyproject.toml setup.cfg setup.py README.md LICENSE /source/
        COPY kerasgx /source/kerasgx
        RUN pip install --no-cache-dir '/source[serving,chem]'
{% if spacy_model %}
        RUN python -m spacy download {{ spacy_model }}
{% endif %}
    command: kerasgx serve --backend grpc://model:8500 --model={{ name }} --host 0.0.0.0
    environment:
      KERASGX_TOKEN: ${KERASGX_TOKEN:-}
    ports: ["127.0.0.1:8000:8000"]
    depends_on: [model]
