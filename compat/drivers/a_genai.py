"""google-genai, which calls the function by itself."""

from common import Q, get_weather
from google import genai

client = genai.Client()
print(client.models.generate_content(model="gemini-2.5-flash", contents=Q, config={"tools": [get_weather]}).text)
